/* The records that launching threads leave for the watchdog. Writers take no lock. The reader
 * is whichever thread holds the watchdog's. */
#include <sched.h>
#include <time.h>

#include "front.h"

enum { RING_SIZE = 32768, PREFETCH_AHEAD = 8, YIELDS_FOR_A_WRITER = 50, NAPS_FOR_A_WRITER = 100 };

static struct {
  _Alignas(CW_CACHE_LINE) cw_record record;
  /* The record's position plus one, once it is written. */
  _Atomic uint64_t written;
} ring[RING_SIZE];
_Static_assert(sizeof *ring == CW_CACHE_LINE, "a second line would double the misses of writer and reader");

static _Alignas(CW_CACHE_LINE) _Atomic uint64_t tail;
static _Alignas(CW_CACHE_LINE) _Atomic uint64_t head;
/* Where head stood when the watchdog last had no eager work. */
static _Atomic uint64_t idle_at;

bool cw_claim_places(size_t n, uint64_t* first) {
  *first = atomic_load_explicit(&tail, memory_order_relaxed);
  do {
    while ((int64_t)(*first + n - atomic_load_explicit(&head, memory_order_acquire)) > RING_SIZE) {
      if (!cw_running()) return false;
      CW_GO(Ingest);
    }
  } while (
      !atomic_compare_exchange_weak_explicit(&tail, first, *first + n, memory_order_relaxed, memory_order_relaxed));
  return true;
}

void cw_write(uint64_t position, cw_record record) {
  ring[position % RING_SIZE].record = record;
  atomic_store_explicit(&ring[position % RING_SIZE].written, position + 1, memory_order_release);
  /* The reader's core had these lines last. */
  __builtin_prefetch(&ring[(position + PREFETCH_AHEAD) % RING_SIZE], 1);
}

void cw_push(cw_record record) {
  uint64_t position;
  if (cw_claim_places(1, &position)) cw_write(position, record);
}

static bool is_written(uint64_t position) {
  return atomic_load_explicit(&ring[position % RING_SIZE].written, memory_order_acquire) == position + 1;
}

/* A writer that was preempted in mid-record holds up the records behind it, which a drain
 * must see. One that a debugger or a signal handler has stopped must not hold up deadlines. */
static bool await_writer(uint64_t position) {
  static _Atomic uint64_t gave_up_at = UINT64_MAX;
  for (int i = 0; i < YIELDS_FOR_A_WRITER + NAPS_FOR_A_WRITER && gave_up_at != position; i++) {
    if (i < YIELDS_FOR_A_WRITER)
      sched_yield();
    else
      nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    if (is_written(position)) return true;
  }
  gave_up_at = position;
  return false;
}

size_t cw_take(cw_record* buffer, size_t capacity) {
  uint64_t first = head, end = tail;
  size_t n = 0;
  for (; n < capacity && first + n < end && (is_written(first + n) || await_writer(first + n)); n++)
    buffer[n] = ring[(first + n) % RING_SIZE].record;
  if (n > 0) atomic_store_explicit(&head, first + n, memory_order_release);
  return n;
}

void cw_note_idle(void) { idle_at = head; }

bool cw_idle(void) { return idle_at == tail; }
