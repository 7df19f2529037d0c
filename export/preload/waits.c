/* The driver calls in which a thread may wait for the GPU. Each leaves word in a place that Go reads. */
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload.h"

_Alignas(CW_CACHE_LINE) cw_gpu_wait cw_gpu_waits[CW_GPU_WAITS];

static uint64_t serial_at(size_t place) { return __atomic_load_n(&cw_gpu_waits[place].serial, __ATOMIC_RELAXED); }

/* A process with no NCCL and no graphs gets its watchdog only once a wait has lasted. */
static void* attach_after_long_wait(void* unused) {
  uint64_t seen[CW_GPU_WAITS] = {0};
  for (; cw_state == CW_IDLE; sleep(1)) {
    for (size_t place = 0; place < CW_GPU_WAITS; place++) {
      uint64_t serial = serial_at(place);
      if (serial % 2 == 1 && serial == seen[place]) return cw_attach(), unused;
      seen[place] = serial;
    }
  }
  return unused;
}

/* Whether the thread is not the main one, or -1 until that is known. */
static _Thread_local int background = -1;

static void forget_waits(void) {
  memset(cw_gpu_waits, 0, sizeof cw_gpu_waits);
  background = -1;
}

static void start_looking(void) {
  pthread_t thread;
  sigset_t all, own;
  pthread_atfork(NULL, NULL, forget_waits);
  if (cw_state != CW_IDLE || cw_disabled()) return;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &own);
  if (cw_create_thread(&thread, attach_after_long_wait, NULL) == 0) pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &own, NULL);
}

/* A thread goes back to the place that it had last. With all places taken, enough waits are watched. */
static cw_gpu_wait* begin_wait(const char* name) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static _Thread_local size_t place;
  pthread_once(&once, start_looking);
  if (background < 0) background = syscall(SYS_gettid) != getpid();
  for (int tries = 0; tries < CW_GPU_WAITS; tries++, place = (place + 1) % CW_GPU_WAITS) {
    cw_gpu_wait* wait = &cw_gpu_waits[place];
    uint64_t free = serial_at(place) / 2 * 2;
    if (!__atomic_compare_exchange_n(&wait->serial, &free, free + 1, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
      continue;
    __atomic_store_n(&wait->name, name, __ATOMIC_RELAXED);
    __atomic_store_n(&wait->background, (uint32_t)background, __ATOMIC_RELAXED);
    return wait;
  }
  return NULL;
}

int cw_on_free(const cw_call* call) {
  cw_gpu_wait* wait = begin_wait(call->target->row->name);
  int result = cw_proceed(call);
  if (wait) __atomic_store_n(&wait->serial, wait->serial + 1, __ATOMIC_RELEASE);
  return result;
}

/* A kernel that abort has released ends with wrong numbers and no error. */
static int unless_revoked(int result) { return result == 0 && cw_revoked_comms > 0 ? CW_CUDA_LAUNCH_TIMEOUT : result; }

int cw_on_wait(const cw_call* call) { return unless_revoked(cw_on_free(call)); }

int cw_on_query(const cw_call* call) { return unless_revoked(cw_proceed(call)); }
