/* The driver's captures, graphs and graph launches. */
#include "preload.h"

static void* stream_at(const cw_call* call, int place) {
  return (void*)(call->arg[place] == 0 && call->target->per_thread ? CW_PER_THREAD_STREAM : call->arg[place]);
}

static uintptr_t output_at(const cw_call* call, int place) {
  return call->arg[place] ? *(uintptr_t*)call->arg[place] : 0;
}

int cw_on_begin_capture(const cw_call* call) {
  if (cw_attach() && !cw_idle()) CW_GO(DrainUnlessHooked, cw_last_capture);
  int result = cw_proceed(call);
  if (result == 0 && cw_running()) CW_GO(StreamBegan, cw_stream_key(stream_at(call, 0)), cw_last_capture);
  return result;
}

int cw_on_end_capture(const cw_call* call) {
  int result = cw_proceed(call);
  if (cw_running()) CW_GO(StreamEnded, cw_stream_key(stream_at(call, 0)), result == 0 ? output_at(call, 1) : 0);
  return result;
}

static int copy_to_output(const cw_call* call, int type) {
  int result = cw_proceed(call);
  if (result == 0 && cw_attach()) CW_GO(GraphCopied, call->arg[1], output_at(call, 0), type);
  return result;
}

int cw_on_instantiate(const cw_call* call) { return copy_to_output(call, CW_EXECUTABLE); }

int cw_on_clone(const cw_call* call) { return copy_to_output(call, CW_GRAPH); }

int cw_on_update(const cw_call* call) {
  int result = cw_proceed(call);
  if (result == 0 && cw_running()) CW_GO(GraphCopied, call->arg[1], call->arg[0], CW_EXECUTABLE);
  return result;
}

/* Go hears first, since another thread may get the handle as soon as it is free. */
int cw_on_graph_destroy(const cw_call* call) {
  if (cw_running()) CW_GO(GraphDestroyed, call->arg[0], call->target->row->kind);
  return cw_proceed(call);
}

static bool open_bracket(cw_bracket* bracket, uintptr_t executable) {
  /* Nearly every program launches from one thread at a time, which then has a stash of marks. */
  static atomic_flag busy;
  static cw_stash shared;
  if (cw_note_unwatched(0, cw_bracket_locate(bracket, CW_NO_CONTEXT)) || bracket->type != CW_EAGER) return false;
  cw_stash own, *stash = &shared;
  if (atomic_flag_test_and_set_explicit(&busy, memory_order_acquire)) *(stash = &own) = (cw_stash){0};
  collwatchStatus status = cw_bracket_begin(bracket, stash, &(cw_op){.count = executable}, 1, false);
  if (stash == &own)
    cw_empty_stash(&own);
  else
    atomic_flag_clear_explicit(&busy, memory_order_release);
  return cw_note_unwatched(0, status) == collwatchSuccess;
}

int cw_on_graph_launch(const cw_call* call) {
  /* Replaying a graph whose communicator was revoked can crash the process. */
  if (cw_revoked_comms > 0) return CW_CUDA_LAUNCH_TIMEOUT;
  cw_bracket bracket = {.work = cw_next_serial(), .stream = stream_at(call, 1)};
  bool open = call->arg[0] && cw_attach() && open_bracket(&bracket, call->arg[0]);
  int result = cw_proceed(call);
  if (open && cw_running()) cw_note_unwatched(0, cw_bracket_end(&bracket, result == 0 ? CW_LAUNCHED : CW_CANCELLED));
  return result;
}
