/* The marks and records around one launch, for every way in. Eager work
 * stays in C, and so do a graph's launches after the group's first; the rest goes to Go. */
#include <pthread.h>
#include <sys/param.h>

#include "front.h"

/* A pthread_t is an address in the thread's stack, and no stack is under 16 KiB. */
static uint32_t this_thread(void) { return (uint32_t)((uintptr_t)pthread_self() >> 14); }

uintptr_t cw_stream_key(void* stream) {
  return (uintptr_t)stream == CW_PER_THREAD_STREAM ? ~(uintptr_t)this_thread() : (uintptr_t)stream;
}

static cw_record record_of(const cw_bracket* bracket, uint8_t kind, uintptr_t mark) {
  return (cw_record){.kind = kind,
                     .work = bracket->work,
                     .group = bracket->group,
                     .context = (uint16_t)bracket->context,
                     .stream = bracket->type == CW_EAGER ? cw_stream_key(bracket->stream) : (uintptr_t)bracket->stream,
                     .thread = this_thread(),
                     .mark = mark};
}

static void cancel_eager(const cw_bracket* bracket) {
  cw_push(record_of(bracket, CW_RECORD_CANCEL, 0));
  cw_recycle(bracket->context, &bracket->end_mark, 1);
}

/* The first operation goes in a record of `kind`, and the others each in one of kind `rest`. */
static void push_ops(const cw_bracket* bracket, uint8_t kind, uint8_t rest, uintptr_t mark, const cw_op* ops,
                     size_t n) {
  uint64_t position = 0;
  for (size_t i = 0; i < n; i++, kind = rest) {
    if (i % CW_CLAIM_LIMIT == 0 && !cw_claim_places(MIN(n - i, CW_CLAIM_LIMIT), &position)) return;
    cw_record record = record_of(bracket, kind, mark);
    record.count = ops[i].count;
    record.peer = ops[i].peer;
    record.op_kind = ops[i].kind;
    record.op_type = ops[i].type;
    cw_write(position++, record);
  }
}

static collwatchStatus begin_eager(cw_bracket* bracket, cw_stash* stash, const cw_op* ops, size_t n) {
  uintptr_t marks[2];
  collwatchStatus status = cw_take_marks(stash, bracket->context, marks, 2);
  if (status) return status;
  /* The records go first, so that a driver which blocks on the mark is timed too. */
  push_ops(bracket, bracket->group ? CW_RECORD_BEGIN : CW_RECORD_REPLAY, CW_RECORD_OP, marks[0], ops, n);
  bracket->end_mark = marks[1];
  if ((status = cw_record_mark(bracket->context, marks[0], bracket->stream))) cancel_eager(bracket);
  cw_warm_marks(stash, 2);
  return status;
}

static collwatchStatus begin_captured(const cw_bracket* bracket, const cw_op* ops, size_t n, bool check_pending) {
  bool check = check_pending && cw_had_eager_work(bracket->group);
  uint64_t capture = check ? 0 : cw_leaf_capture(bracket);
  if (capture) {
    push_ops(bracket, CW_RECORD_CAPTURED_OP, CW_RECORD_CAPTURED_OP, capture, ops, n);
    return collwatchSuccess;
  }
  collwatchStatus status =
      CW_GO(RecordBegin, bracket->work, bracket->group, bracket->context, bracket->stream, ops, n, check);
  if (check && status) cw_note_eager_work(bracket->group);
  return status;
}

collwatchStatus cw_bracket_begin(cw_bracket* bracket, cw_stash* stash, const cw_op* ops, size_t n, bool check_pending) {
  return bracket->type == CW_EAGER ? begin_eager(bracket, stash, ops, n)
                                   : begin_captured(bracket, ops, n, check_pending);
}

static collwatchStatus end_captured(const cw_bracket* bracket, cw_ending ending) {
  uintptr_t after = ending == CW_LAUNCHED ? cw_move_leaf(bracket) : 0;
  if (after) {
    cw_push(record_of(bracket, CW_RECORD_CAPTURED_END, after));
    return collwatchSuccess;
  }
  cw_leaf leaf = {0};
  collwatchStatus status = CW_GO(RecordEnd, bracket->work, ending, &leaf);
  cw_remember_leaf(bracket, leaf);
  return status;
}

collwatchStatus cw_bracket_end(const cw_bracket* bracket, cw_ending ending) {
  if (bracket->type == CW_HOST_CALL) return CW_GO(HostCallEnd, bracket->work);
  if (bracket->type == CW_CAPTURED) return end_captured(bracket, ending);
  collwatchStatus status = collwatchSuccess;
  if (ending == CW_CANCELLED || (status = cw_record_mark(bracket->context, bracket->end_mark, bracket->stream))) {
    cancel_eager(bracket);
    return status;
  }
  cw_push(record_of(bracket, CW_RECORD_END, bracket->end_mark));
  cw_note_eager_work(bracket->group);
  return collwatchSuccess;
}

collwatchStatus cw_bracket_type_of(void* stream, cw_bracket_type* type) {
  int capture;
  int result = cw_driver->cuStreamIsCapturing(stream, &capture);
  if (result) return cw_cuda_error("cuStreamIsCapturing", result);
  *type = capture == CW_CAPTURE_NONE ? CW_EAGER : CW_CAPTURED;
  return collwatchSuccess;
}

collwatchStatus cw_bracket_locate(cw_bracket* bracket, int fallback) {
  collwatchStatus status;
  if ((status = cw_need_driver()) || (status = cw_bracket_type_of(bracket->stream, &bracket->type))) return status;
  return bracket->type == CW_EAGER ? cw_context_of_eager(bracket->stream, fallback, &bracket->context)
                                   : cw_context_of(bracket->stream, fallback, &bracket->context);
}

collwatchStatus cw_note_unwatched(collwatchGroup group, collwatchStatus status) {
  if (status == collwatchCudaError || status == collwatchUnavailable || status == collwatchLimitExceeded)
    CW_GO(Unwatched, group, cw_GetLastError());
  return status;
}
