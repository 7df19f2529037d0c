/* The CUDA contexts that work has been seen in, each with its pool of events. Events are
 * never destroyed: another thread may be asking about one, and a reset frees them anyway. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "front.h"

enum { MAX_CONTEXTS = 4096, MAX_MARKS = 2 * COLLWATCH_MAX_WORK_IN_FLIGHT, LAST_DEFAULT_STREAM = 2 };
enum { REMEMBERED_STREAMS = 256, EVENT_SIZE = 640 };

typedef struct {
  cw_context_info info;
  uintptr_t* spare;
  size_t spare_count, created, capacity;
} context_entry;

/* Never held across a call to the driver. */
static pthread_mutex_t lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static context_entry contexts[MAX_CONTEXTS];
static atomic_int context_count;
static size_t marks_in_use;

static int find(void* handle, uint64_t id) {
  int index = atomic_load_explicit(&context_count, memory_order_acquire) - 1;
  while (index >= 0 && (contexts[index].info.handle != (uintptr_t)handle || contexts[index].info.id != id)) index--;
  return index;
}

static collwatchStatus add(void* handle, uint64_t id, int* index) {
  cw_context_info info = {(uintptr_t)handle, id, -1};
  if (cw_driver->cuCtxPushCurrent_v2(handle) == 0) {
    cw_driver->cuCtxGetDevice(&info.ordinal);
    cw_driver->cuCtxPopCurrent_v2(&handle);
  }
  pthread_mutex_lock(&lock);
  *index = find((void*)info.handle, id);
  if (*index == CW_NO_CONTEXT && context_count < MAX_CONTEXTS) {
    contexts[*index = context_count].info = info;
    context_count++;
  }
  pthread_mutex_unlock(&lock);
  if (*index == CW_NO_CONTEXT)
    return cw_fail(collwatchLimitExceeded, "this process has used more than %d CUDA contexts", MAX_CONTEXTS);
  cw_stop_at_exit(); /* ahead of the handler with which CUDA tears this context down */
  return collwatchSuccess;
}

static collwatchStatus index_of(void* handle, int* index) {
  unsigned long long id;
  int result = cw_driver->cuCtxGetId(handle, &id);
  if (result) return cw_cuda_error("cuCtxGetId", result);
  *index = find(handle, id);
  return *index == CW_NO_CONTEXT ? add(handle, id, index) : collwatchSuccess;
}

int cw_current_context(void) {
  void* handle = NULL;
  int index = CW_NO_CONTEXT;
  if (cw_need_driver() == collwatchSuccess && cw_driver->cuCtxGetCurrent(&handle) == 0 && handle)
    index_of(handle, &index);
  return index;
}

int cw_primary_context(int device) {
  void* handle;
  int index = CW_NO_CONTEXT;
  if (cw_need_driver() || !cw_driver->cuDevicePrimaryCtxRetain || !cw_driver->cuDevicePrimaryCtxRelease_v2 ||
      cw_driver->cuDevicePrimaryCtxRetain(&handle, device) != 0)
    return index;
  index_of(handle, &index);
  cw_driver->cuDevicePrimaryCtxRelease_v2(device);
  return index;
}

collwatchStatus cw_context_of(void* stream, int fallback, int* context) {
  if ((uintptr_t)stream <= LAST_DEFAULT_STREAM && fallback != CW_NO_CONTEXT) {
    *context = fallback;
    return collwatchSuccess;
  }
  collwatchStatus status = cw_need_driver();
  if (status) return status;
  void* handle;
  int result = cw_driver->cuStreamGetCtx(stream, &handle);
  /* A lost capture records nothing, so any context will do. */
  if (result == CW_CAPTURE_INVALIDATED) result = cw_driver->cuCtxGetCurrent(&handle);
  return result ? cw_cuda_error("cuStreamGetCtx", result) : index_of(handle, context);
}

collwatchStatus cw_context_of_eager(void* stream, int fallback, int* context) {
  /* Each holds a stream's id, which unlike its handle is never reused, and the index of its context. */
  static _Atomic uint64_t known[REMEMBERED_STREAMS];
  unsigned long long id;
  if ((uintptr_t)stream <= LAST_DEFAULT_STREAM || cw_driver->cuStreamGetId(stream, &id) != 0)
    return cw_context_of(stream, fallback, context);
  uint64_t entry = atomic_load_explicit(&known[id % REMEMBERED_STREAMS], memory_order_acquire);
  *context = (int)(entry % MAX_CONTEXTS);
  if (entry / MAX_CONTEXTS == id + 1) return collwatchSuccess;
  collwatchStatus status = cw_context_of(stream, fallback, context);
  if (status == collwatchSuccess) known[id % REMEMBERED_STREAMS] = (id + 1) * MAX_CONTEXTS + (uint64_t)*context;
  return status;
}

cw_context_info cw_context(int index) { return contexts[index].info; }

/* Makes a context current unless it is, and returns whether to pop it afterwards. */
static bool adopt(int context) {
  void *current = NULL, *wanted = (void*)contexts[context].info.handle;
  cw_driver->cuCtxGetCurrent(&current);
  return current != wanted && cw_driver->cuCtxPushCurrent_v2(wanted) == 0;
}

static void pop_if(bool adopted) {
  void* popped;
  if (adopted) cw_driver->cuCtxPopCurrent_v2(&popped);
}

static collwatchStatus add_event_locked(int context) {
  context_entry* entry = &contexts[context];
  void* event;
  pthread_mutex_unlock(&lock);
  bool adopted = adopt(context);
  /* An event that keeps the time would hold up other streams until the launch before it has finished. */
  int result = cw_driver->cuEventCreate(&event, CW_EVENT_DISABLE_TIMING);
  pop_if(adopted);
  collwatchStatus status = result ? cw_cuda_error("cuEventCreate", result) : collwatchSuccess;
  pthread_mutex_lock(&lock);
  if (status) return status;

  if (entry->created == entry->capacity) {
    size_t capacity = entry->capacity * 2 + 64;
    uintptr_t* spare = realloc(entry->spare, capacity * sizeof *spare);
    if (!spare) return cw_fail(collwatchUnavailable, "out of memory");
    entry->spare = spare;
    entry->capacity = capacity;
  }
  entry->created++;
  entry->spare[entry->spare_count++] = (uintptr_t)event;
  return collwatchSuccess;
}

/* Fills a stash with at least `needed` events. */
static collwatchStatus refill(cw_stash* stash, int context, size_t needed) {
  context_entry* entry = &contexts[context];
  collwatchStatus status = collwatchSuccess;
  cw_empty_stash(stash);
  pthread_mutex_lock(&lock);
  while (!status && entry->spare_count < needed && marks_in_use + needed <= MAX_MARKS)
    status = add_event_locked(context);
  size_t n = entry->spare_count < CW_STASH_SIZE ? entry->spare_count : CW_STASH_SIZE;
  if (n > MAX_MARKS - marks_in_use) n = MAX_MARKS - marks_in_use;
  entry->spare_count -= n;
  marks_in_use += n;
  for (size_t i = 0; i < n; i++) stash->marks[i] = entry->spare[entry->spare_count + i];
  pthread_mutex_unlock(&lock);
  stash->context = context;
  stash->count = n;
  if (status || n >= needed) return status;
  return cw_fail(collwatchLimitExceeded, "%d works are in flight, which is COLLWATCH_MAX_WORK_IN_FLIGHT",
                 COLLWATCH_MAX_WORK_IN_FLIGHT);
}

collwatchStatus cw_take_marks(cw_stash* stash, int context, uintptr_t* marks, size_t n) {
  if (stash->context != context || stash->count < n) {
    collwatchStatus status = refill(stash, context, n);
    if (status) return status;
  }
  for (size_t i = 0; i < n; i++) marks[i] = stash->marks[--stash->count];
  return collwatchSuccess;
}

void cw_warm_marks(const cw_stash* stash, size_t n) {
  /* A handle is the address of the driver's object. Were it not, a prefetch would still do no harm. */
  for (size_t i = stash->count - MIN(n, stash->count); i < stash->count; i++)
    for (size_t offset = 0; offset < EVENT_SIZE; offset += CW_CACHE_LINE)
      __builtin_prefetch((const char*)stash->marks[i] + offset, 0, 2);
}

void cw_empty_stash(cw_stash* stash) {
  if (stash->count > 0) cw_recycle(stash->context, stash->marks, stash->count);
  stash->count = 0;
}

void cw_recycle(int context, const uintptr_t* marks, size_t n) {
  context_entry* entry = &contexts[context];
  pthread_mutex_lock(&lock);
  for (size_t i = 0; i < n; i++) entry->spare[entry->spare_count++] = marks[i];
  marks_in_use -= n;
  pthread_mutex_unlock(&lock);
}

collwatchStatus cw_record_mark(int context, uintptr_t mark, void* stream) {
  /* A stream of the caller's own brings its context with it. */
  if ((uintptr_t)stream > LAST_DEFAULT_STREAM && cw_driver->cuEventRecord((void*)mark, stream) == 0)
    return collwatchSuccess;
  bool adopted = adopt(context);
  int result = cw_driver->cuEventRecord((void*)mark, stream);
  pop_if(adopted);
  return result ? cw_cuda_error("cuEventRecord", result) : collwatchSuccess;
}
