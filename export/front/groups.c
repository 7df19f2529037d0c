/* Group handles, with the little that the launch path must know about a group. */
#include <pthread.h>

#include "front.h"

typedef struct {
  _Atomic collwatchGroup handle;
  atomic_bool refused, had_eager_work;
  bool has_drain_hook, has_comm;
  _Atomic int32_t size;
} group_entry;

_Static_assert(COLLWATCH_MAX_GROUPS == 1 << CW_INDEX_BITS, "every index names an entry");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static group_entry groups[COLLWATCH_MAX_GROUPS];
static size_t lowest_free;
static atomic_int drain_hooks;
static atomic_bool any_refused;

static group_entry* entry_of(collwatchGroup group) {
  group_entry* entry = &groups[cw_handle_index(group)];
  return group != 0 && atomic_load_explicit(&entry->handle, memory_order_acquire) == group ? entry : NULL;
}

static collwatchStatus no_such_group(collwatchGroup group) {
  if (group == 0) return cw_fail(collwatchInvalidHandle, "the group handle is null");
  return cw_fail(collwatchInvalidHandle, "group %#llx is not registered: it was unregistered, or is no group's handle",
                 (unsigned long long)group);
}

static collwatchStatus claim_group(const collwatchGroupConfig* config, collwatchGroup* group) {
  pthread_mutex_lock(&lock);
  while (lowest_free < COLLWATCH_MAX_GROUPS && groups[lowest_free].handle) lowest_free++;
  bool found = lowest_free < COLLWATCH_MAX_GROUPS;
  if (found) {
    group_entry* entry = &groups[lowest_free];
    entry->refused = false;
    entry->size = config->nRanks;
    entry->has_comm = config->comm && !config->releaseHook;
    entry->has_drain_hook = config->drainHook != NULL;
    drain_hooks += entry->has_drain_hook;
    entry->handle = *group = cw_handle(CW_GROUP, cw_next_serial(), lowest_free);
  }
  pthread_mutex_unlock(&lock);
  if (found) return collwatchSuccess;
  return cw_fail(collwatchLimitExceeded, "%d groups are registered, which is COLLWATCH_MAX_GROUPS",
                 COLLWATCH_MAX_GROUPS);
}

bool cw_free_group(collwatchGroup group) {
  pthread_mutex_lock(&lock);
  group_entry* entry = entry_of(group);
  if (entry) {
    entry->handle = 0;
    drain_hooks -= entry->has_drain_hook;
    if (cw_handle_index(group) < lowest_free) lowest_free = cw_handle_index(group);
  }
  pthread_mutex_unlock(&lock);
  return entry != NULL;
}

void cw_forget_groups(void) {
  for (size_t i = 0; i < COLLWATCH_MAX_GROUPS; i++)
    if (groups[i].handle) cw_free_group(groups[i].handle);
}

collwatchStatus cw_admit(collwatchGroup group, int32_t* size) {
  group_entry* entry = entry_of(group);
  if (!entry) return no_such_group(group);
  *size = atomic_load_explicit(&entry->size, memory_order_relaxed);
  return entry->refused ? CW_GO(GroupCheck, group) : collwatchSuccess;
}

void cw_refuse(collwatchGroup group) {
  pthread_mutex_lock(&lock);
  group_entry* entry = entry_of(group);
  if (entry) any_refused = entry->refused = true;
  pthread_mutex_unlock(&lock);
}

void cw_note_eager_work(collwatchGroup group) {
  atomic_bool* had = &groups[cw_handle_index(group)].had_eager_work;
  if (!atomic_load_explicit(had, memory_order_relaxed)) *had = true;
}

bool cw_had_eager_work(collwatchGroup group) {
  return atomic_exchange(&groups[cw_handle_index(group)].had_eager_work, false);
}

bool cw_any_drain_hook(void) { return drain_hooks > 0; }

collwatchStatus cw_register_comm(const cw_comm_info* info, collwatchGroup* group) {
  collwatchStatus status = claim_group(&(collwatchGroupConfig){.nRanks = info->size}, group);
  if (status == collwatchSuccess && (status = CW_GO(CommRegister, *group, info))) cw_free_group(*group);
  if (status) *group = 0;
  return status;
}

collwatchStatus cw_GroupRegister(const collwatchGroupConfig* given, collwatchGroup* group) {
  return cw_InternalHostGroup(NULL, given, group);
}

collwatchStatus cw_InternalHostGroup(const char* scope, const collwatchGroupConfig* given, collwatchGroup* group) {
  if (group) *group = 0;
  if (!given || !group) return cw_fail(collwatchInvalidArgument, "%s is NULL", given ? "group" : "config");
  collwatchGroupConfig config;
  collwatchStatus status = cw_read_struct("collwatchGroupConfig", given, &config, sizeof config);
  if (status) return status;
  if (!cw_running()) return cw_not_running(group);

  collwatchGroup claimed;
  if ((status = claim_group(&config, &claimed))) return status;
  int context = scope ? CW_NO_CONTEXT : cw_current_context();
  if ((status = CW_GO(GroupRegister, claimed, &config, context, scope)))
    cw_free_group(claimed);
  else
    *group = claimed;
  return status;
}

/* A failure outlasts watching: the results are no less wrong once collwatch is off. */
static group_entry* failed_before_off(collwatchGroup group) {
  if (cw_state != CW_OFF) return NULL;
  for (size_t i = 0; i < COLLWATCH_MAX_GROUPS && group == 0 && any_refused; i++)
    if (groups[i].handle && groups[i].refused) return &groups[i];
  group_entry* entry = entry_of(group);
  return entry && entry->refused ? entry : NULL;
}

collwatchStatus cw_GroupUnregister(collwatchGroup group) {
  group_entry* failed = group ? failed_before_off(group) : NULL;
  bool taken = failed && failed->has_comm;
  if (failed && cw_free_group(group) && taken)
    return cw_fail(collwatchCommTaken,
                   "the group has failed, and abort may have freed its communicator: do not destroy it");
  if (!cw_running()) return cw_not_running(NULL);
  return cw_free_group(group) ? CW_GO(GroupUnregister, group) : no_such_group(group);
}

collwatchStatus cw_GroupSetTimeout(collwatchGroup group, int64_t timeoutMs) {
  return cw_running() ? CW_GO(GroupSetTimeout, group, timeoutMs) : cw_not_running(NULL);
}

collwatchStatus cw_GroupCheck(collwatchGroup group) {
  if (failed_before_off(group))
    return cw_fail(collwatchGroupFailed, "the group had failed before collwatch was turned off");
  return cw_running() ? CW_GO(GroupCheck, group) : cw_not_running(NULL);
}
