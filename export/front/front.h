/* The front's files, as they see each other. Each uses only those above it. */
#ifndef COLLWATCH_FRONT_H_
#define COLLWATCH_FRONT_H_

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "../../internal/process/driver/table.h"
#include "bridge.h"

#define CW_EXPORT __attribute__((visibility("default")))

enum { CW_CACHE_LINE = 64 };

/* The public functions that have state, as X(name, parameters, arguments). Append only:
 * a second copy of the library calls the first through a table in this order. */
#define CW_API(X)                                                                                               \
  X(Init, (const collwatchConfig* config), (config))                                                            \
  X(Shutdown, (void), ())                                                                                       \
  X(GroupRegister, (const collwatchGroupConfig* config, collwatchGroup* group), (config, group))                \
  X(GroupUnregister, (collwatchGroup group), (group))                                                           \
  X(GroupSetTimeout, (collwatchGroup group, int64_t timeoutMs), (group, timeoutMs))                             \
  X(GroupCheck, (collwatchGroup group), (group))                                                                \
  X(WorkBegin, (collwatchGroup group, void* stream, const collwatchOp* ops, size_t nOps, collwatchWork* work),  \
    (group, stream, ops, nOps, work))                                                                           \
  X(HostCallBegin, (collwatchGroup group, const char* name, collwatchWork* work), (group, name, work))          \
  X(WorkEnd, (collwatchWork work), (work))                                                                      \
  X(WorkCancel, (collwatchWork work), (work))                                                                   \
  X(WaitForAllPendingWorks, (int64_t timeoutMs), (timeoutMs))                                                   \
  X(WaitInSlices, (uint64_t* ticket, int64_t timeoutMs), (ticket, timeoutMs))                                   \
  X(CaptureBegin, (const char* name, int64_t timeoutMs, collwatchCapture* capture), (name, timeoutMs, capture)) \
  X(CaptureEnd, (collwatchCapture capture, void* graph), (capture, graph))                                      \
  X(PhaseBegin, (const char* name, int64_t budgetMs, collwatchPhase* phase), (name, budgetMs, phase))           \
  X(PhaseEnd, (collwatchPhase phase), (phase))                                                                  \
  X(NoticeWait, (collwatchNotice * notice, int64_t timeoutMs), (notice, timeoutMs))                             \
  X(GetStats, (collwatchGroup group, collwatchStats * stats), (group, stats))                                   \
  X(GetVerdict, (collwatchVerdict * verdict), (verdict))                                                        \
  CW_ADAPTER_API(X)

/* Those for the Python package's own hooks. They are in no header, and may change with it. */
#define CW_ADAPTER_API(X)                                                                                              \
  X(InternalHostGroup, (const char* scope, const collwatchGroupConfig* config, collwatchGroup* group),                 \
    (scope, config, group))                                                                                            \
  X(InternalMeet,                                                                                                      \
    (collwatchGroup group, const char* name, int creates, const int32_t* members, size_t n, collwatchWork* work),      \
    (group, name, creates, members, n, work))                                                                          \
  X(InternalIssue, (collwatchGroup group, collwatchOpKind kind, int peer, uint64_t* seq), (group, kind, peer, seq))    \
  X(InternalAwait, (collwatchGroup group, collwatchOpKind kind, int peer, uint64_t seq, collwatchWork* work),          \
    (group, kind, peer, seq, work))                                                                                    \
  X(InternalUnwatched, (collwatchGroup group, const char* reason), (group, reason))                                    \
  X(InternalName, (const char* name), (name))                                                                          \
  X(InternalOwner, (uint64_t owner, const char* name, uintptr_t config, int64_t timeoutMs, int lingers),               \
    (owner, name, config, timeoutMs, lingers))                                                                         \
  X(InternalMakeFor, (uint64_t owner), (owner))                                                                        \
  X(InternalOfferDump, (const void* dump, size_t size), (dump, size))                                                  \
  X(InternalAdapterOn, (void), ())                                                                                     \
  X(InternalStart, (void), ())                                                                                         \
  X(InternalDrainBriefly, (void), ())                                                                                  \
  X(InternalOfferStore, (const char* address), (address))                                                              \
  X(InternalSuggestTimeout, (int64_t timeoutMs), (timeoutMs))                                                          \
  X(InternalJoinServer, (const char* spec, const uint64_t* word), (spec, word))                                        \
  X(InternalStepRaised, (const char* exception), (exception))                                                          \
  X(InternalFinish, (void), ())

#define CW_DECLARE(name, parameters, arguments) collwatchStatus cw_##name parameters;
CW_API(CW_DECLARE)

/* ---- errors.c ---- */

const char* cw_GetLastError(void);
__attribute__((format(printf, 2, 3), cold)) collwatchStatus cw_fail(collwatchStatus status, const char* format, ...);
void cw_set_error(const char* message);
/* Writes to standard error. */
void cw_print(const char* text, size_t length);
/* Prints this thread's last error as a note. */
void cw_print_error(const char* introduction);
collwatchStatus cw_check_size(const char* type, size_t size, size_t known);
/* Copies a struct that starts with its size. Later versions' fields must be zero. */
collwatchStatus cw_read_struct(const char* type, const void* from, void* to, size_t known);

/* ---- objects.c ---- */

/* The first loaded object in which `name` is found, and is not other_than; or NULL. It stays open. */
void* cw_first_object_with(const char* name, const void* other_than);

/* ---- threads.c ---- */

/* Call it with signals blocked, before the Go library is loaded. */
collwatchStatus cw_reserve_threads(void);
void cw_start_thread(cw_thread_body body, void* argument);
/* The same on one of the last spares, if one is left. A signal handler may call it. */
bool cw_use_last_thread(cw_thread_body body, void* argument);
/* pthread_create with a stack of the usual size, whatever ulimit -s says. */
int cw_create_thread(pthread_t* thread, cw_thread_body body, void* argument);
/* What has run out, or NULL. */
extern const char* _Atomic cw_shortage;

/* ---- signals.c ---- */

/* A host's handler cannot run on a goroutine's small stack, so signals wait while a host
 * thread is in Go. Every call into Go goes through CW_GO. */
void cw_enter_go(void);
collwatchStatus cw_leave_go(int status);
#define CW_GO(name, ...) (cw_enter_go(), cw_leave_go(cw_go.name(__VA_ARGS__)))
void cw_doze(int64_t nanoseconds);
bool cw_in_go(void);
/* C called from Go is back on the host's stack, where handlers and hooks may run, and may call
 * collwatch again. */
int cw_step_out(void);
void cw_step_in(int depth);
void cw_save_signal_actions(void);
void cw_restore_signal_actions(void);
/* As they were before Go loaded. */
extern struct sigaction cw_host_actions[NSIG];

/* ---- faults.c ---- */

/* Call it once, when the Go library has loaded. */
void cw_route_faults(void* library);

/* ---- state.c ---- */

/* The Go library's exports, as X(name, parameters). Each returns a status. */
#define CW_GO_EXPORTS(X)                                                                                      \
  X(Boot, (const cw_front*))                                                                                  \
  X(Start, (const cw_front*, const collwatchConfig*))                                                         \
  X(StartAgain, (const collwatchConfig*))                                                                     \
  X(Stop, (int exiting, int code))                                                                            \
  X(LoadDriver, (const cw_cuda**))                                                                            \
  X(GetVerdict, (collwatchVerdict*))                                                                          \
  X(Name, (const char* name))                                                                                 \
  X(Owner, (uint64_t owner, const char* name, uintptr_t config, int64_t timeoutMs, int lingers))              \
  X(MakeFor, (uint64_t owner))                                                                                \
  X(OfferDump, (const void* dump, size_t))                                                                    \
  X(OfferStore, (const char* address))                                                                        \
  X(SuggestTimeout, (int64_t))                                                                                \
  X(JoinServer, (const char* spec, const uint64_t* word))                                                     \
  X(StepRaised, (const char* exception))                                                                      \
  X(Ingest, (void))                                                                                           \
  X(GroupRegister, (collwatchGroup, const collwatchGroupConfig*, int context, const char* scope))             \
  X(CommRegister, (collwatchGroup, const cw_comm_info*))                                                      \
  X(Unwrapped, (collwatchGroup, const char* call))                                                            \
  X(Meet, (uint64_t work, collwatchGroup, const char*, int creates, const int32_t* members, size_t))          \
  X(Issue, (collwatchGroup, int kind, int peer, uint64_t* seq))                                               \
  X(Await, (uint64_t work, collwatchGroup, int kind, int peer, uint64_t seq))                                 \
  X(DrainBriefly, (void))                                                                                     \
  X(DrainUnlessHooked, (collwatchCapture hook))                                                               \
  X(StreamBegan, (uintptr_t stream, collwatchCapture hook))                                                   \
  X(StreamEnded, (uintptr_t stream, uintptr_t graph))                                                         \
  X(GraphCopied, (uintptr_t from, uintptr_t to, int type))                                                    \
  X(GraphDestroyed, (uintptr_t handle, int type))                                                             \
  X(GroupUnregister, (collwatchGroup))                                                                        \
  X(GroupSetTimeout, (collwatchGroup, int64_t))                                                               \
  X(GroupCheck, (collwatchGroup))                                                                             \
  X(Unwatched, (collwatchGroup, const char* reason))                                                          \
  X(HostCallBegin, (uint64_t work, collwatchGroup, const char*))                                              \
  X(HostCallEnd, (uint64_t work))                                                                             \
  X(RecordBegin, (uint64_t work, collwatchGroup, int context, void* stream, const cw_op*, size_t, int check)) \
  X(RecordEnd, (uint64_t work, int ending, cw_leaf*))                                                         \
  X(Drain, (uint64_t* ticket, int64_t))                                                                       \
  X(CaptureBegin, (collwatchCapture, const char*, int context, int64_t))                                      \
  X(CaptureEnd, (collwatchCapture, int context, void* graph))                                                 \
  X(PhaseBegin, (collwatchPhase, const char*, int64_t))                                                       \
  X(PhaseEnd, (collwatchPhase))                                                                               \
  X(NoticeWait, (collwatchNotice*, int64_t))                                                                  \
  X(GetStats, (collwatchGroup, collwatchStats*))

#define CW_GO_FIELD(name, parameters) int(*name) parameters;
typedef struct {
  CW_GO_EXPORTS(CW_GO_FIELD)
} cw_go_exports;
extern cw_go_exports cw_go;

typedef enum { CW_IDLE, CW_RUNNING, CW_OFF, CW_FORKED } cw_state_t;
extern _Atomic cw_state_t cw_state;
/* After a panic or the start of exit, nothing turns watching on again. */
extern atomic_bool cw_off_for_good;
/* Set once the action exit has begun. */
extern atomic_int cw_exiting;
/* Set once the PyTorch adapter is on, which is long before it starts the watchdog. */
extern atomic_int cw_has_adapter;

/* As settings.Carrier. */
#define CW_CARRIER "NCCL_COLLWATCH"
/* COLLWATCH_DISABLE is read in C, so that a disabled process never loads Go. */
bool cw_disabled(void);

static inline bool cw_running(void) { return atomic_load_explicit(&cw_state, memory_order_acquire) == CW_RUNNING; }
/* What a call returns when collwatch is not running. If that is success, *handle gets a dummy. */
collwatchStatus cw_not_running(uint64_t* handle);
void cw_turn_off(void);
void cw_guard_forks(void);
/* Makes the watchdog stop before everything that has registered for exit so far. */
void cw_stop_at_exit(void);

/* A handle is a type, a serial number and an index into that type's table. */
typedef enum { CW_DUMMY = 1, CW_GROUP, CW_WORK, CW_CAPTURE, CW_PHASE } cw_handle_type;
enum { CW_INDEX_BITS = 14, CW_TYPE_SHIFT = 60 };
uint64_t cw_next_serial(void);
static inline uint64_t cw_handle(cw_handle_type type, uint64_t serial, size_t index) {
  return (uint64_t)type << CW_TYPE_SHIFT | serial << CW_INDEX_BITS | index;
}
static inline size_t cw_handle_index(uint64_t handle) { return handle & ((1u << CW_INDEX_BITS) - 1); }
static inline bool cw_is_dummy(uint64_t handle) { return handle >> CW_TYPE_SHIFT == CW_DUMMY; }

/* ---- memory.c ---- */

/* Call it before the Go library is loaded. `asked` says that the program has called collwatchInit. */
collwatchStatus cw_reserve_memory(bool asked);
void cw_make_room(size_t bytes);

/* ---- ring.c ---- */

/* Claims up to CW_CLAIM_LIMIT places in a row, and enters Go to make room if the ring is full.
 * False means that watching is over. The reader waits for each place, so write them at once. */
enum { CW_CLAIM_LIMIT = 8 };
bool cw_claim_places(size_t n, uint64_t* first);
void cw_write(uint64_t position, cw_record record);
/* Both, for one record. */
void cw_push(cw_record record);
size_t cw_take(cw_record* buffer, size_t capacity);
/* The watchdog has seen all work finish that it has taken records of. */
void cw_note_idle(void);
/* No eager work is pending. May say false when none is. */
bool cw_idle(void);

/* ---- driver.c ---- */

extern const cw_cuda* _Atomic cw_driver;
collwatchStatus cw_need_driver(void);
collwatchStatus cw_cuda_error(const char* call, int result);
int cw_run_drain_hook(collwatchDrainHook hook, void* user, int64_t timeoutMs);

/* ---- contexts.c ---- */

/* The current context, or CW_NO_CONTEXT. */
int cw_current_context(void);
/* The same for a device's primary context, which the host must have started. */
int cw_primary_context(int device);
/* A default stream belongs to `fallback`, or with CW_NO_CONTEXT to the current context. */
collwatchStatus cw_context_of(void* stream, int fallback, int* context);
/* The same, but quicker. It would break the capture of a stream that is in one. */
collwatchStatus cw_context_of_eager(void* stream, int fallback, int* context);
cw_context_info cw_context(int index);

/* Events that one thread at a time draws on, so that it seldom needs the pool's lock. Starts zeroed. */
enum { CW_STASH_SIZE = 32 };
typedef struct {
  int context;
  size_t count;
  uintptr_t marks[CW_STASH_SIZE];
} cw_stash;

collwatchStatus cw_take_marks(cw_stash* stash, int context, uintptr_t* marks, size_t n);
/* Starts to fetch the next n into the cache: the driver is slow to record a cold event. */
void cw_warm_marks(const cw_stash* stash, size_t n);
void cw_empty_stash(cw_stash* stash);
void cw_recycle(int context, const uintptr_t* marks, size_t n);
collwatchStatus cw_record_mark(int context, uintptr_t mark, void* stream);

/* ---- groups.c ---- */

/* Registers a communicator that the plugin or the preload has seen. */
collwatchStatus cw_register_comm(const cw_comm_info* info, collwatchGroup* group);
/* Returns false for a handle that is not registered. */
bool cw_free_group(collwatchGroup group);
/* Succeeds for a registered group that takes work, and gives its size. */
collwatchStatus cw_admit(collwatchGroup group, int32_t* size);
void cw_refuse(collwatchGroup group);
void cw_note_eager_work(collwatchGroup group);
/* Whether the group has had eager work since the last time of asking. */
bool cw_had_eager_work(collwatchGroup group);
bool cw_any_drain_hook(void);
void cw_forget_groups(void);

/* ---- leaf.c ---- */

typedef enum { CW_EAGER, CW_CAPTURED, CW_HOST_CALL } cw_bracket_type;

typedef struct {
  uint64_t work;
  collwatchGroup group;
  void* stream;
  int context;
  cw_bracket_type type;
  uintptr_t end_mark;
} cw_bracket;

void cw_remember_leaf(const cw_bracket* bracket, cw_leaf leaf);
/* The id of the stream's capture, if this thread knows the group's end mark in it; else 0. */
uint64_t cw_leaf_capture(const cw_bracket* bracket);
/* Moves that mark behind the stream's last node, and returns the node; 0 leaves it to Go. */
uintptr_t cw_move_leaf(const cw_bracket* bracket);

/* ---- bracket.c ---- */

/* What tells a stream from all others: the per-thread one has the same handle in every thread. */
uintptr_t cw_stream_key(void* stream);
/* The caller fills in all but end_mark. After collwatchPendingWork the bracket is open too. With group 0,
 * it is around the launch of the executable graph in ops->count. */
collwatchStatus cw_bracket_begin(cw_bracket* bracket, cw_stash* stash, const cw_op* ops, size_t n, bool check_pending);
collwatchStatus cw_bracket_end(const cw_bracket* bracket, cw_ending ending);
collwatchStatus cw_bracket_type_of(void* stream, cw_bracket_type* type);
/* Fills in the type and the context of bracket->stream. The fallback is as for cw_context_of. */
collwatchStatus cw_bracket_locate(cw_bracket* bracket, int fallback);
/* If status means that a launch goes unwatched, says so once for the group. Returns status. */
collwatchStatus cw_note_unwatched(collwatchGroup group, collwatchStatus status);

/* ---- work.c ---- */

/* Registers a communicator, and opens a bracket around the call named info.creator that is making it. */
collwatchStatus cw_begin_creation(cw_comm_info info, collwatchGroup* group, collwatchWork* work);
/* Whether this thread is inside one of the API's brackets around a launch. */
bool cw_in_api_bracket(void);
void cw_forget_work(void);

/* ---- batch.c ---- */

/* One thread at a time uses a batch. It starts zeroed, but for its communicator's context. */
typedef struct {
  int context;
  bool several_contexts, overflowed, open, ceded;
  cw_bracket bracket;
  cw_stash stash;
  cw_op* ops;
  size_t count, capacity;
} cw_batch;

void cw_batch_reset(cw_batch* batch, cw_bracket bracket);
bool cw_batch_add(cw_batch* batch, cw_op op);
/* False, with a note where one is due, if the launch goes unwatched or is left to the API. */
bool cw_batch_open(cw_batch* batch);
void cw_batch_close(cw_batch* batch, cw_ending ending);

/* ---- loader.c ---- */

/* Loads the Go library if need be, and starts the watchdog in it. `config` is NULL if the program has not asked. */
collwatchStatus cw_start_go(const collwatchConfig* config);

/* ---- lifetime.c ---- */

/* collwatchInit for a way in, whose defaults yield to the program's own first call. */
collwatchStatus cw_init_unasked(void);
/* One use of it that is never undone: communicators come and go, but the process
 * stays one member of its job. */
collwatchStatus cw_init_for_good(void);

/* ---- calls.c ---- */

/* This thread's last capture from the API, which may have ended. */
extern _Thread_local collwatchCapture cw_last_capture;

/* ---- entry.c ---- */

/* Another copy's symbol, if that copy was loaded first and so has the registry; else NULL. */
void* cw_first_copy_symbol(const char* name);

/* ---- plugin.c ---- */

/* Counts the communicators that the preload is seeing made. The plugin leaves those to it. */
extern atomic_int cw_wrapped_creations;

#endif
