/* The records that launching threads leave for the watchdog. */
#include <pthread.h>

#include "front.h"

enum { RING_SIZE = 8192 };

static pthread_mutex_t lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static cw_record ring[RING_SIZE];
static size_t head;
/* Atomic so that cw_take can see an empty ring without the lock. */
static _Atomic size_t length;

void cw_lock(void) { pthread_mutex_lock(&lock); }
void cw_unlock(void) { pthread_mutex_unlock(&lock); }

void cw_push_locked(const cw_record* record) {
  size_t n;
  while ((n = atomic_load_explicit(&length, memory_order_relaxed)) == RING_SIZE) {
    if (!cw_running()) return;
    cw_unlock();
    CW_GO(Ingest);
    cw_lock();
  }
  ring[(head + n) % RING_SIZE] = *record;
  atomic_store_explicit(&length, n + 1, memory_order_release);
}

void cw_push(const cw_record* record) {
  cw_lock();
  cw_push_locked(record);
  cw_unlock();
}

size_t cw_take(cw_record* buffer, size_t capacity) {
  if (atomic_load_explicit(&length, memory_order_acquire) == 0) return 0;
  cw_lock();
  size_t waiting = length, n = waiting < capacity ? waiting : capacity;
  for (size_t i = 0; i < n; i++) buffer[i] = ring[(head + i) % RING_SIZE];
  head = n == waiting ? 0 : (head + n) % RING_SIZE; /* starting over keeps the cache warm */
  length = waiting - n;
  cw_unlock();
  return n;
}
