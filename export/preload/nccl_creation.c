/* The calls that make communicators. Members find each other by a hash of what they all pass. */
#include <string.h>
#include <unistd.h>

#include "preload.h"

enum { NO_COLOR = -1, FIRST_WITH_NAMES = 22700 };

typedef struct {
  size_t size;
  unsigned magic, version;
  int other[8];
  const char* name;
} nccl_config;

static const char* name_in(uintptr_t given) {
  const nccl_config* config = (const nccl_config*)given;
  return config && config->size >= sizeof *config && config->version >= FIRST_WITH_NAMES ? config->name : NULL;
}

/* FNV-1a. */
static uint64_t hash_on(uint64_t hash, const void* bytes, size_t size) {
  for (size_t i = 0; i < size; i++) hash = (hash ^ ((const unsigned char*)bytes)[i]) * 0x100000001b3;
  return hash;
}

static uint64_t hash_of(const void* bytes, size_t size) { return hash_on(0xcbf29ce484222325, bytes, size); }

/* The group is there before the communicator, so that its peers can see who has come. */
static int create(const cw_call* call, const cw_unique_id* id, int rank, uintptr_t config) {
  const uintptr_t* destination = (const uintptr_t*)call->arg[0];
  cw_comm_info info = {.name = name_in(config), .rank = rank, .size = (int)call->arg[1], .config = config};
  info.creator = call->target->row->name;
  bool valid = destination && id && rank >= 0 && rank < info.size;
  cw_comm* comm = valid && cw_attach() ? cw_new_comm(call->target->nccl, hash_of(id, sizeof *id)) : NULL;
  if (!comm) return cw_proceed(call);
  comm->state.batch.context = cw_current_context();
  if (!cw_watch_comm(comm, info)) return cw_forget_comm(comm), cw_proceed(call);
  cw_join(comm, NULL);
  cw_wrapped_creations += comm->state.creating = true;
  int result = cw_proceed(call);
  if (result == 0 || result == CW_NCCL_IN_PROGRESS) comm->handle = *destination;
  return cw_after_call(call, result);
}

int cw_on_init(const cw_call* call) { return create(call, (const void*)call->arg[2], (int)call->arg[3], 0); }

int cw_on_init_with_config(const cw_call* call) {
  return create(call, (const void*)call->arg[2], (int)call->arg[3], call->arg[4]);
}

int cw_on_init_scalable(const cw_call* call) {
  return create(call, (int)call->arg[3] > 0 ? (const void*)call->arg[4] : NULL, (int)call->arg[2], call->arg[5]);
}

int cw_on_init_all(const cw_call* call) {
  const uintptr_t* handles = (const uintptr_t*)call->arg[0];
  const int size = (int)call->arg[1], *devices = (const int*)call->arg[2];
  collwatchWork work;
  if (!cw_attach() || cw_HostCallBegin(0, call->target->row->name, &work)) return cw_proceed(call);
  cw_wrapped_creations++;
  int result = cw_proceed(call);
  cw_wrapped_creations--;
  cw_WorkEnd(work);
  uint64_t hash = hash_of((uint64_t[]){(uint64_t)getpid(), (uintptr_t)&work, cw_next_serial()}, 3 * sizeof hash);
  for (int rank = 0; rank < size && result == 0; rank++) {
    cw_comm* comm = cw_new_comm(call->target->nccl, hash);
    if (!comm) continue;
    comm->state.batch.context = cw_primary_context(devices ? devices[rank] : rank);
    if (cw_watch_comm(comm, (cw_comm_info){.rank = rank, .size = size}))
      comm->handle = handles[rank];
    else
      cw_forget_comm(comm);
  }
  return result;
}

/* A split and a shrink have their parent, destination and config in the same places. */
static int make_child(const cw_call* call, cw_comm* parent, uint64_t hash, bool is_member) {
  const char* name = name_in(call->arg[4]);
  cw_comm* child = is_member && call->arg[3] ? cw_new_comm(parent->state.nccl, hash) : NULL;
  if (child) {
    child->nonblocking = parent->nonblocking;
    child->state.batch.context = parent->state.batch.context;
    child->state.name = name ? strdup(name) : NULL;
    child->state.parent = parent;
    child->state.destination = (const uintptr_t*)call->arg[3];
  }
  if (!parent->state.creating) cw_wrapped_creations += parent->state.creating = true;
  int result = cw_proceed(call), state = 0;
  /* On a non-blocking parent, NCCL reports success at once. */
  if (result == 0 && parent->nonblocking && parent->state.nccl->get_async_error)
    parent->state.nccl->get_async_error(call->arg[0], &state);
  cw_after_call(call, state == CW_NCCL_IN_PROGRESS ? state : result);
  return result;
}

static cw_comm* join_parent(const cw_call* call) {
  cw_comm* parent = cw_comm_of(call);
  if (!parent || !cw_join(parent, NULL)) return NULL;
  if (parent->state.host_call) cw_WorkEnd(parent->state.host_call); /* an earlier split in the same group call */
  parent->state.has_children = true;
  return parent;
}

int cw_on_split(const cw_call* call) {
  cw_comm* parent = join_parent(call);
  if (!parent) return cw_proceed(call);
  int color = (int)call->arg[1];
  cw_InternalMeet(parent->state.group, call->target->row->name, false, NULL, 0, &parent->state.host_call);
  uint64_t hash = hash_on(parent->state.hash, (uint64_t[]){++parent->state.splits, (uint64_t)color}, 2 * sizeof hash);
  return make_child(call, parent, hash, color != NO_COLOR);
}

/* Those who are left out do not call, so it is not one of the parent's meetings. */
int cw_on_shrink(const cw_call* call) {
  cw_comm* parent = join_parent(call);
  if (!parent) return cw_proceed(call);
  const int* excluded = (const int*)call->arg[1];
  uint64_t in_any_order = 0;
  for (int i = 0; excluded && i < (int)call->arg[2]; i++) in_any_order += hash_of(&excluded[i], sizeof *excluded);
  cw_HostCallBegin(parent->state.group, call->target->row->name, &parent->state.host_call);
  return make_child(call, parent, hash_on(parent->state.hash, &in_any_order, sizeof in_any_order), true);
}
