/* NCCL's profiler plugin: turns each call's events into one bracket for each communicator.
 *
 * The API events say what was called. The bracket opens as the outermost ncclGroupEnd begins,
 * before NCCL connects or launches, and closes as it returns, so it holds every kernel, also
 * those that raise no launch event. That fails in two cases, where the group is not fully watched:
 *   - a non-blocking communicator launches later, from another thread;
 *   - NCCL miscounts nested groups, and may report the end of the call before it has come. */
#include <stdlib.h>

#include "front.h"
#include "profiler.h"

/* An event's handle is a number with one of these in its low bits. */
enum { TAG_CALL = 1, TAG_TRANSFER = 2, TAG_BITS = 2, OP_INDEX_BITS = 16 };
_Static_assert(COLLWATCH_MAX_BATCH <= 1 << OP_INDEX_BITS, "a transfer's handle holds its index");

/* How deep a call is within one pair of group calls. */
enum { PLAIN_GROUP_DEPTH = 2 };

static const char unseen_launch[] =
    "NCCL's profiler plugin cannot follow a non-blocking communicator, nested group calls or a call that fails";

/* NCCL lets one thread at a time call a communicator, and that thread owns the plain fields. */
typedef struct communicator {
  collwatchGroup group;
  int size;
  /* The number of the thread that made it. */
  uint64_t maker;
  atomic_bool unwatched;
  /* It has launched inside a call, as only a blocking one does. */
  bool blocking;

  struct communicator* next_in_call;
  cw_batch batch;
  bool in_call, launched;
  /* The call's sends and receives whose peer NCCL has yet to name. */
  size_t unnamed;
  /* NCCL's names are static strings, so the last ones are remembered by address. */
  const char *last_function, *last_datatype;
  uint8_t last_kind, last_type;
} communicator;

static _Thread_local struct {
  uint64_t serial;
  int depth;
  communicator* first;
} call;

atomic_int cw_wrapped_creations;

/* Set if another copy of the library has the registry. */
static const profiler_v5* _Atomic first_copy;

static void* tagged(uint64_t number, int tag) { return (void*)(uintptr_t)(number << TAG_BITS | (uint64_t)tag); }
static int tag_of(void* handle) { return (uintptr_t)handle & ((1 << TAG_BITS) - 1); }
static uint64_t number_of(void* handle) { return (uintptr_t)handle >> TAG_BITS; }

/* Unlike a pthread_t, it is never reused. */
static uint64_t thread_number(void) {
  static _Thread_local uint64_t number;
  return number ? number : (number = cw_next_serial());
}

static void unwatch(communicator* comm, const char* reason) {
  if (!comm->unwatched && !atomic_exchange(&comm->unwatched, true)) cw_InternalUnwatched(comm->group, reason);
}

/* Events also come on NCCL's own threads, which must leave the communicator's fields alone. */
static bool is_in_this_call(const communicator* comm) {
  const communicator* listed = call.first;
  while (listed && listed != comm) listed = listed->next_in_call;
  return listed != NULL;
}

static void join_call(communicator* comm, void* stream, bool captured) {
  uint64_t work = call.first ? cw_next_serial() : call.serial;
  cw_batch_reset(&comm->batch, (cw_bracket){work, comm->group, stream, .type = captured ? CW_CAPTURED : CW_EAGER});
  comm->in_call = true;
  comm->launched = false;
  comm->unnamed = 0;
  comm->next_in_call = call.first;
  call.first = comm;
}

static bool add_op(communicator* comm, uint8_t kind, const char* datatype, size_t count, int peer) {
  if (datatype != comm->last_datatype) comm->last_type = cw_type_named(comm->last_datatype = datatype);
  return cw_batch_add(&comm->batch, (cw_op){count, peer, kind, comm->last_type});
}

static void on_collective(communicator* comm, const profiler_event* event) {
  if (!comm->in_call) join_call(comm, event->coll_api.stream, event->coll_api.captured);
  if (event->coll_api.function != comm->last_function)
    comm->last_kind = cw_kind_named(comm->last_function = event->coll_api.function);
  add_op(comm, comm->last_kind, event->coll_api.datatype, event->coll_api.count, event->coll_api.root);
}

static void* on_transfer(communicator* comm, const profiler_event* event) {
  if (!comm->in_call) join_call(comm, event->p2p_api.stream, event->p2p_api.captured);
  bool send = event->p2p_api.function[0] == 'S';
  bool alone = comm->size == 1;
  uint8_t kind = send ? collwatchOpSend : collwatchOpRecv;
  if (!add_op(comm, kind, event->p2p_api.datatype, event->p2p_api.count, alone ? 0 : -1) || alone) return NULL;
  comm->unnamed++;
  return tagged(comm->batch.bracket.work << OP_INDEX_BITS | (comm->batch.count - 1), TAG_TRANSFER);
}

/* Outside a call this runs in a CUDA host function, at every replay. */
static void on_peer(communicator* comm, const profiler_event* event) {
  uint64_t work = number_of(event->parent) >> OP_INDEX_BITS, index = number_of(event->parent) % (1 << OP_INDEX_BITS);
  if (tag_of(event->parent) != TAG_TRANSFER || !is_in_this_call(comm) || work != comm->batch.bracket.work) return;
  comm->unnamed--;
  cw_push((cw_record){.kind = CW_RECORD_PEER, .work = work, .count = index, .peer = event->p2p.peer});
}

static void on_launch(communicator* comm, const profiler_event* event) {
  if (is_in_this_call(comm) && number_of(event->parent) == call.serial)
    comm->launched = comm->blocking = true;
  else
    unwatch(comm, unseen_launch);
}

static void close_bracket(communicator* comm) {
  /* Some collectives raise no launch event. A non-blocking communicator is made on a thread of NCCL's. */
  bool blocking = comm->blocking || (comm->batch.bracket.type == CW_EAGER && comm->maker == thread_number());
  bool ended = comm->launched || (blocking && call.depth <= PLAIN_GROUP_DEPTH && comm->unnamed == 0);
  /* One rank's collectives launch nothing. */
  if (!ended && comm->size > 1)
    unwatch(comm, unseen_launch);
  else if (comm->unnamed > 0)
    unwatch(comm, "NCCL does not tell its profiler plugin the peers of some sends and receives in time");
  cw_batch_close(&comm->batch, ended ? CW_LAUNCHED : CW_ABANDONED);
}

static int start_event(void* context, void** handle, profiler_event* event) {
  if (first_copy) return first_copy->start_event(context, handle, event);
  communicator* comm = context;
  *handle = NULL;
  if (!cw_running()) return 0;
  if (event->type == PROFILE_GROUP_API) {
    call.first = NULL; /* NCCL never ends a call during which it unloads the plugin */
    call.depth = event->group_api.depth;
    *handle = tagged(call.serial = cw_next_serial(), TAG_CALL);
  } else if (!comm) {
    return 0;
  } else if (event->type == PROFILE_COLL_API) {
    on_collective(comm, event);
  } else if (event->type == PROFILE_P2P_API) {
    *handle = on_transfer(comm, event);
  } else if (event->type == PROFILE_KERNEL_LAUNCH) {
    on_launch(comm, event);
  } else if (event->type == PROFILE_P2P) {
    on_peer(comm, event);
  }
  return 0;
}

static int record_state(void* handle, int state, void* arguments) {
  if (first_copy) return first_copy->record_state(handle, state, arguments);
  if (state != STATE_GROUP_END_API_START || !cw_running()) return 0;
  for (communicator* comm = call.first; comm; comm = comm->next_in_call)
    if (!comm->batch.open) cw_batch_open(&comm->batch);
  return 0;
}

static int stop_event(void* handle) {
  if (first_copy) return first_copy->stop_event(handle);
  if (tag_of(handle) != TAG_CALL) return 0;
  for (communicator* comm = call.first; comm; comm = comm->next_in_call) {
    if (comm->batch.open && cw_running()) close_bracket(comm);
    comm->in_call = false;
  }
  call.first = NULL;
  return 0;
}

static int init(void** context, uint64_t hash, int* mask, const char* name, int nodes, int size, int rank, void* log) {
  first_copy = cw_first_copy_symbol("ncclProfiler_v5");
  if (first_copy) return first_copy->init(context, hash, mask, name, nodes, size, rank, log);
  *context = NULL;
  if (cw_wrapped_creations > 0) return 0;
  collwatchStatus status = cw_init_for_good();
  if (status == collwatchSuccess && !cw_running()) return 0;

  communicator* comm = calloc(1, sizeof *comm);
  if (status == collwatchSuccess && !comm) status = cw_fail(collwatchUnavailable, "out of memory");
  if (status == collwatchSuccess && !(status = cw_need_driver())) {
    comm->size = size;
    comm->maker = thread_number();
    comm->batch.context = cw_current_context();
    cw_comm_info info = {.hash = hash, .name = name, .rank = rank, .size = size, .context = comm->batch.context};
    status = cw_register_comm(&info, &comm->group);
  }
  if (status) {
    cw_print_error("a communicator is not watched");
    free(comm);
    return 0;
  }
  *context = comm;
  __atomic_store_n(mask, PROFILE_GROUP_API | PROFILE_COLL_API | PROFILE_P2P_API | PROFILE_KERNEL_LAUNCH | PROFILE_P2P,
                   __ATOMIC_RELAXED);
  return 0;
}

static int finalize(void* context) {
  if (first_copy) return first_copy->finalize(context);
  communicator* comm = context;
  if (!comm) return 0;
  cw_GroupUnregister(comm->group);
  /* An abort from another thread can come in mid-call, and that call's thread still has it listed. */
  if (comm->in_call) return 0;
  if (cw_running()) cw_empty_stash(&comm->batch.stash);
  free(comm->batch.ops);
  free(comm);
  return 0;
}

CW_EXPORT const profiler_v5 ncclProfiler_v5 = {"collwatch", init, start_event, stop_event, record_state, finalize};
