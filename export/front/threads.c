/* The Go runtime's threads. It aborts the process if it cannot have one, so they are started
 * ahead of need, while a refusal can still be reported. */
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/prctl.h>

#include "front.h"

/* The runtime usually needs fewer than the first. The last are enough for it to stop watching. */
enum { USUAL_THREADS = 10, LAST_THREADS = 4, SPARES = USUAL_THREADS + LAST_THREADS };
enum { STACK_BYTES = 8 << 20 };

typedef struct {
  sem_t wanted;
  cw_thread_body body;
  void* argument;
} spare;

static spare spares[SPARES];
static atomic_int usual_taken, last_taken;
const char* _Atomic cw_shortage;

int cw_create_thread(pthread_t* thread, cw_thread_body body, void* argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  int error = pthread_create(thread, &attributes, body, argument);
  pthread_attr_destroy(&attributes);
  return error;
}

static void* wait_until_wanted(void* own) {
  spare* thread = own;
  prctl(PR_SET_NAME, "collwatch"); /* by this, the helper leaves it alone */
  while (sem_wait(&thread->wanted) != 0) continue;
  return thread->body ? thread->body(thread->argument) : NULL;
}

static void hand_over(spare* thread, cw_thread_body body, void* argument) {
  thread->body = body;
  thread->argument = argument;
  sem_post(&thread->wanted);
}

collwatchStatus cw_reserve_threads(void) {
  static bool reserved;
  pthread_t threads[SPARES];
  int count = 0, error = 0;
  if (reserved) return collwatchSuccess;
  while (count < SPARES && !error) {
    sem_init(&spares[count].wanted, 0, 0);
    if (!(error = cw_create_thread(&threads[count], wait_until_wanted, &spares[count]))) count++;
  }
  for (int i = 0; i < count; i++) {
    if (error) hand_over(&spares[i], NULL, NULL);
    error ? pthread_join(threads[i], NULL) : pthread_detach(threads[i]);
  }
  if (error)
    return cw_fail(collwatchUnavailable,
                   "collwatch needs %d threads, and got %d (%s): see ulimit -u and the container's limit", SPARES,
                   count, strerror(error));
  reserved = true;
  return collwatchSuccess;
}

bool cw_use_last_thread(cw_thread_body body, void* argument) {
  int index = last_taken++;
  if (index < LAST_THREADS) hand_over(&spares[USUAL_THREADS + index], body, argument);
  return index < LAST_THREADS;
}

void cw_start_thread(cw_thread_body body, void* argument) {
  pthread_t thread;
  int index = usual_taken++;
  if (index < USUAL_THREADS) {
    hand_over(&spares[index], body, argument);
  } else if (cw_create_thread(&thread, body, argument) == 0) {
    pthread_detach(thread);
  } else {
    cw_shortage = "a thread could not be started (see ulimit -u and the container's limit)";
    cw_use_last_thread(body, argument);
  }
}
