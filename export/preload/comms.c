/* The communicators that the program has made, and the watchdog's two calls on them. */
#include <stdlib.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "preload.h"

enum { REMEMBERED = 251, OWNER_POLLS_WITHIN_NS = 1000000000 };

static cw_comm* _Atomic newest;

static cw_comm* take_entry(void) {
  for (cw_comm* comm = newest; comm; comm = comm->next)
    if (!comm->taken && !atomic_exchange(&comm->taken, true)) return comm;
  cw_comm* comm = malloc(sizeof *comm);
  if (!comm) return NULL;
  *comm = (cw_comm){.next = newest, .taken = true, .lock = PTHREAD_MUTEX_INITIALIZER};
  while (!atomic_compare_exchange_weak(&newest, &comm->next, comm)) continue;
  return comm;
}

static bool not_watched(void) {
  cw_print_error("a communicator is not watched");
  return false;
}

cw_comm* cw_new_comm(const cw_nccl* nccl, uint64_t hash) {
  cw_comm* comm = take_entry();
  if (!comm) return cw_set_error("out of memory"), not_watched(), NULL;
  comm->nonblocking = false;
  comm->state = (struct cw_comm_state){.nccl = nccl, .hash = hash, .batch.context = CW_NO_CONTEXT};
  return comm;
}

void cw_forget_comm(cw_comm* comm) {
  struct cw_comm_state* state = &comm->state;
  if (state->group) cw_GroupUnregister(state->group);
  if (state->revoked) cw_revoked_comms--;
  /* An abort can come in mid-call, and that call's thread still has the entry listed. */
  if (comm->owner) return;
  cw_complete(comm, false);
  if (cw_running()) cw_empty_stash(&state->batch.stash);
  free(state->batch.ops);
  free(state->name);
  state->destination = NULL;
  comm->handle = 0;
  comm->taken = false;
}

void cw_complete(cw_comm* comm, bool succeeded) {
  struct cw_comm_state* state = &comm->state;
  if (state->batch.open && cw_running()) cw_batch_close(&state->batch, succeeded ? CW_LAUNCHED : CW_CANCELLED);
  if (state->host_call) cw_WorkEnd(state->host_call);
  if (state->creating) cw_wrapped_creations--;
  state->batch.open = state->creating = false;
  state->host_call = state->over_at = state->launcher = 0;
}

void cw_abandon_bracket(cw_comm* comm) {
  if (comm->state.batch.open)
    cw_InternalUnwatched(comm->state.group, "the thread that made a non-blocking call did not poll for its end");
  cw_complete(comm, false);
}

/* A non-blocking call is over, and would look hung if its owner never asked. */
static void note_call_over(cw_comm* comm) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  int64_t now = time.tv_sec * 1000000000 + time.tv_nsec;
  if (!comm->state.over_at) comm->state.over_at = now;
  if (!comm->state.batch.open || now - comm->state.over_at >= OWNER_POLLS_WITHIN_NS) cw_abandon_bracket(comm);
}

/* On a non-blocking communicator, asking NCCL would race with the owner's calls and polls. */
static const char* ask(uintptr_t entry) {
  cw_comm* comm = (cw_comm*)entry;
  const cw_nccl* nccl = comm->state.nccl;
  int error = 0;
  cw_tell_unwrapped(nccl, comm->state.group, &comm->state.told);
  if (!nccl->get_async_error || !nccl->get_error_string || pthread_mutex_trylock(&comm->lock) != 0) return NULL;
  bool nonblocking = comm->nonblocking;
  if (comm->handle && !(nonblocking && comm->owner) && nccl->get_async_error(comm->handle, &error) == 0 &&
      nonblocking && error != CW_NCCL_IN_PROGRESS && comm->state.launcher)
    note_call_over(comm);
  pthread_mutex_unlock(&comm->lock);
  return error && error != CW_NCCL_IN_PROGRESS ? nccl->get_error_string(error) : NULL;
}

void cw_tell_comms_unwrapped(void) {
  for (cw_comm* comm = newest; comm && cw_running(); comm = comm->next) {
    if (pthread_mutex_trylock(&comm->lock) != 0) continue;
    const cw_nccl* nccl = comm->handle ? comm->state.nccl : NULL;
    collwatchGroup group = nccl ? comm->state.group : 0;
    pthread_mutex_unlock(&comm->lock);
    if (nccl) cw_tell_unwrapped(nccl, group, &(const cw_unwrapped*){NULL});
  }
}

static void revoke_comm(uintptr_t entry) {
  cw_comm* comm = (cw_comm*)entry;
  pthread_mutex_lock(&comm->lock);
  if (comm->handle) {
    comm->state.revoked = true;
    cw_revoked_comms++;
    cw_inside = comm->state.nccl->revoke;
    comm->state.nccl->revoke(comm->handle, 0);
    cw_inside = NULL;
  }
  pthread_mutex_unlock(&comm->lock);
}

bool cw_watch_comm(cw_comm* comm, cw_comm_info info) {
  struct cw_comm_state* state = &comm->state;
  info.hash = state->hash;
  info.context = state->batch.context;
  info.handle = (uintptr_t)comm;
  info.ask = ask;
  info.revoke = state->nccl->revoke ? revoke_comm : NULL;
  if (!cw_running()) return false;
  if (info.creator ? cw_begin_creation(info, &state->group, &state->host_call) : cw_register_comm(&info, &state->group))
    return not_watched();
  cw_tell_unwrapped(state->nccl, state->group, &(const cw_unwrapped*){NULL});
  return true;
}

bool cw_adopt_comm(cw_comm* comm, uintptr_t handle) {
  const cw_nccl* nccl = comm->state.nccl;
  cw_comm_info info = {.name = comm->state.name};
  bool watched = handle && nccl->count && nccl->user_rank && nccl->count(handle, &info.size) == 0 &&
                 nccl->user_rank(handle, &info.rank) == 0 && cw_watch_comm(comm, info);
  if (watched)
    comm->handle = handle;
  else
    cw_forget_comm(comm);
  return watched;
}

cw_comm* cw_known_comm(uintptr_t handle) {
  static cw_comm* _Atomic remembered[REMEMBERED];
  if (!handle || cw_state == CW_FORKED) return NULL;
  cw_comm* comm = atomic_load_explicit(&remembered[handle % REMEMBERED], memory_order_acquire);
  if (comm && comm->handle == handle) return comm;
  for (comm = newest; comm && comm->handle != handle;) comm = comm->next;
  if (comm) remembered[handle % REMEMBERED] = comm;
  return comm;
}

collwatchGroup cw_group_of_comm(uintptr_t handle) {
  const cw_comm* comm = cw_known_comm(handle);
  return comm ? comm->state.group : 0;
}

void cw_adopt_children(const cw_comm* parent, bool succeeded) {
  for (cw_comm* comm = newest; comm; comm = comm->next) {
    const uintptr_t* destination = comm->state.destination;
    if (!destination || comm->state.parent != parent) continue;
    comm->state.destination = NULL;
    cw_adopt_comm(comm, succeeded ? *destination : 0);
  }
}

/* The variable may be gone by now, so the kernel reads it. */
static uintptr_t read_destination(const cw_comm* child) {
  uintptr_t value = 0;
  struct iovec own = {&value, sizeof value}, programs = {(void*)child->state.destination, sizeof value};
  process_vm_readv(getpid(), &own, 1, &programs, 1, 0);
  return value;
}

void cw_glance_at_children(const cw_comm* parent) {
  for (cw_comm* comm = newest; comm; comm = comm->next)
    if (comm->state.destination && comm->state.parent == parent && !comm->state.delivered)
      comm->state.delivered = read_destination(comm);
}

static bool awaits(const cw_comm* child, uintptr_t handle) {
  return child->state.destination && (child->state.delivered == handle || read_destination(child) == handle);
}

/* Two threads may meet a new handle at once: one in a call, and one that polls. */
static pthread_mutex_t adopting = PTHREAD_MUTEX_INITIALIZER;

static cw_comm* known_or_child(uintptr_t handle) {
  cw_comm* comm = cw_known_comm(handle);
  if (comm || !handle) return comm;
  for (comm = newest; comm && !awaits(comm, handle);) comm = comm->next;
  if (!comm) return NULL;
  comm->state.destination = NULL;
  return cw_adopt_comm(comm, handle) ? comm : NULL;
}

cw_comm* cw_new_child(uintptr_t handle) {
  pthread_mutex_lock(&adopting);
  cw_comm* comm = known_or_child(handle);
  pthread_mutex_unlock(&adopting);
  return comm;
}

cw_comm* cw_comm_of(const cw_call* call) {
  uintptr_t handle = call->arg[call->target->row->comm];
  if (!handle || !cw_running()) return NULL;
  cw_comm* comm = cw_known_comm(handle);
  if (comm || (comm = cw_new_child(handle))) return comm;
  comm = cw_new_comm(call->target->nccl, handle ^ (uint64_t)getpid() << 32);
  if (!comm || !cw_adopt_comm(comm, handle)) return NULL;
  cw_InternalUnwatched(comm->state.group, "its creation was not seen, so its other members are not known");
  return comm;
}
