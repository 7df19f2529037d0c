/* The calls that the front only checks and passes on. */
#include "front.h"

static collwatchStatus is_null(const char* argument) {
  return cw_fail(collwatchInvalidArgument, "%s is NULL", argument);
}

collwatchStatus cw_WaitInSlices(uint64_t* ticket, int64_t timeoutMs) {
  if (!ticket) return is_null("ticket");
  if (!cw_running()) return cw_state == CW_FORKED ? cw_not_running(NULL) : collwatchSuccess;
  return !cw_idle() || cw_any_drain_hook() ? CW_GO(Drain, ticket, timeoutMs) : collwatchSuccess;
}

collwatchStatus cw_WaitForAllPendingWorks(int64_t timeoutMs) {
  uint64_t ticket = 0;
  return cw_WaitInSlices(&ticket, timeoutMs);
}

_Thread_local collwatchCapture cw_last_capture;

collwatchStatus cw_CaptureBegin(const char* name, int64_t timeoutMs, collwatchCapture* capture) {
  if (!capture) return is_null("capture");
  *capture = 0;
  if (cw_state == CW_FORKED) return cw_not_running(NULL);
  if (!cw_running()) {
    *capture = cw_handle(CW_DUMMY, cw_next_serial(), 0);
    return collwatchSuccess;
  }
  int context = cw_current_context();
  cw_last_capture = *capture = cw_handle(CW_CAPTURE, cw_next_serial(), 0);
  return CW_GO(CaptureBegin, *capture, name, context, timeoutMs);
}

collwatchStatus cw_CaptureEnd(collwatchCapture capture, void* graph) {
  if (cw_is_dummy(capture) && cw_state != CW_FORKED) return collwatchSuccess;
  if (!cw_running()) return cw_not_running(NULL);
  int context = graph ? cw_current_context() : CW_NO_CONTEXT;
  return CW_GO(CaptureEnd, capture, context, graph);
}

/* A phase may come before anything else is watched. It then keeps the watchdog running for as
 * long as it lasts, and says so in its handle's index. */
enum { HOLDS_WATCHDOG = 1 };
static atomic_int holding_phases;

static size_t hold_watchdog(void) {
  if (cw_state != CW_IDLE && holding_phases == 0) return 0;
  if (cw_init_unasked() != collwatchSuccess) return 0;
  holding_phases++;
  return HOLDS_WATCHDOG;
}

static void let_watchdog_go(uint64_t handle) {
  if (!(handle & HOLDS_WATCHDOG)) return;
  holding_phases--;
  cw_Shutdown();
}

collwatchStatus cw_PhaseBegin(const char* name, int64_t budgetMs, collwatchPhase* phase) {
  if (!phase) return is_null("phase");
  *phase = 0;
  if (!name) return is_null("name");
  if (cw_state == CW_FORKED) return cw_not_running(NULL);
  collwatchPhase handle = cw_handle(CW_PHASE, cw_next_serial(), hold_watchdog());
  if (cw_state == CW_IDLE) cw_print_error("a phase is not watched");
  bool watched = cw_running();
  collwatchStatus status = watched ? CW_GO(PhaseBegin, handle, name, budgetMs) : collwatchSuccess;
  if (status || !watched) let_watchdog_go(handle);
  if (status == collwatchSuccess) *phase = watched ? handle : cw_handle(CW_DUMMY, cw_next_serial(), 0);
  return status;
}

collwatchStatus cw_PhaseEnd(collwatchPhase phase) {
  if (cw_is_dummy(phase) && cw_state != CW_FORKED) return collwatchSuccess;
  if (!cw_running()) return cw_not_running(NULL);
  collwatchStatus status = CW_GO(PhaseEnd, phase);
  if (status == collwatchSuccess) let_watchdog_go(phase);
  return status;
}

collwatchStatus cw_NoticeWait(collwatchNotice* notice, int64_t timeoutMs) {
  if (!notice) return is_null("notice");
  collwatchStatus status = cw_check_size("collwatchNotice", notice->size, sizeof *notice);
  if (status) return status;
  uint64_t seen = notice->serial;
  status = cw_running() ? CW_GO(NoticeWait, notice, timeoutMs) : cw_not_running(NULL);
  return status || notice->serial != seen ? status : cw_fail(collwatchNotInitialized, "collwatch is off");
}

collwatchStatus cw_GetStats(collwatchGroup group, collwatchStats* stats) {
  if (!stats) return is_null("stats");
  collwatchStatus status = cw_check_size("collwatchStats", stats->size, sizeof *stats);
  if (status) return status;
  *stats = (collwatchStats){.size = stats->size};
  return cw_running() ? CW_GO(GetStats, group, stats) : cw_not_running(NULL);
}

collwatchStatus cw_GetVerdict(collwatchVerdict* verdict) {
  if (!verdict) return is_null("verdict");
  collwatchStatus status = cw_check_size("collwatchVerdict", verdict->size, sizeof *verdict);
  if (status) return status;
  *verdict = (collwatchVerdict){.size = verdict->size};
  if (cw_running()) return CW_GO(GetVerdict, verdict);
  return cw_state == CW_FORKED ? cw_not_running(NULL) : collwatchSuccess;
}

collwatchStatus cw_InternalIssue(collwatchGroup group, collwatchOpKind kind, int peer, uint64_t* seq) {
  return cw_running() ? CW_GO(Issue, group, kind, peer, seq) : cw_not_running(NULL);
}

collwatchStatus cw_InternalUnwatched(collwatchGroup group, const char* reason) {
  return cw_running() ? CW_GO(Unwatched, group, reason) : cw_not_running(NULL);
}

collwatchStatus cw_InternalDrainBriefly(void) { return cw_running() ? CW_GO(DrainBriefly) : collwatchSuccess; }

collwatchStatus cw_InternalName(const char* name) { return cw_running() ? CW_GO(Name, name) : collwatchSuccess; }

collwatchStatus cw_InternalOwner(uint64_t owner, const char* name, uintptr_t config, int64_t timeoutMs, int lingers) {
  return cw_running() ? CW_GO(Owner, owner, name, config, timeoutMs, lingers) : collwatchSuccess;
}

collwatchStatus cw_InternalMakeFor(uint64_t owner) { return cw_running() ? CW_GO(MakeFor, owner) : collwatchSuccess; }

collwatchStatus cw_InternalOfferDump(const void* dump, size_t size) {
  return cw_running() ? CW_GO(OfferDump, dump, size) : collwatchNotInitialized;
}

collwatchStatus cw_InternalOfferStore(const char* address) {
  return cw_running() ? CW_GO(OfferStore, address) : collwatchNotInitialized;
}

collwatchStatus cw_InternalJoinServer(const char* spec, const uint64_t* word) {
  return cw_running() ? CW_GO(JoinServer, spec, word) : collwatchSuccess;
}

collwatchStatus cw_InternalStepRaised(const char* exception) {
  return cw_running() ? CW_GO(StepRaised, exception) : collwatchSuccess;
}

collwatchStatus cw_InternalAdapterOn(void) {
  cw_has_adapter = 1;
  return collwatchSuccess;
}

collwatchStatus cw_InternalStart(void) { return cw_init_for_good(); }

collwatchStatus cw_InternalSuggestTimeout(int64_t timeoutMs) {
  return cw_running() ? CW_GO(SuggestTimeout, timeoutMs) : cw_not_running(NULL);
}
