#include "cuda/event.h"

#include "cuda/capture.h"

namespace sim {
namespace {

Handles<CUevent, Event>& events() { return immortal<Handles<CUevent, Event>>(); }

const TaskPtr& recordedTask(const Event& event) {
  if (event.capture != nullptr) breakCapture(*event.capture, CUDA_ERROR_CAPTURED_EVENT);
  return event.task;
}

const TaskPtr& taskToLookAt(const Event& event) {
  const TaskPtr& task = recordedTask(event);
  refuseUnsafeCall();
  return task;
}

const Task& timedTask(CUevent handle) {
  const TaskPtr& task = recordedTask(*eventOf(handle));
  require(task != nullptr && task->timed, CUDA_ERROR_INVALID_HANDLE);
  require(task->done, CUDA_ERROR_NOT_READY);
  return *task;
}

}  // namespace

EventPtr eventOf(CUevent handle) {
  const EventPtr& event = lookUp(events(), handle);
  healthy(*event->context);
  return event;
}

size_t liveEvents() { return events().size(); }

}  // namespace sim

using namespace sim;

CUresult cuEventCreate(CUevent* handle, unsigned int flags) {
  return call(__func__, [&] {
    require(handle != nullptr);
    auto event = std::make_shared<Event>();
    event->context = &currentContext();
    event->timed = (flags & CU_EVENT_DISABLE_TIMING) == 0;
    *handle = events().add(std::move(event));
  });
}

CUresult cuEventDestroy_v2(CUevent handle) {
  return call(__func__, [&] {
    Context& context = *lookUp(events(), handle)->context;
    events().remove(handle);
    healthy(context);
  });
}

CUresult cuEventRecord(CUevent eventHandle, CUstream streamHandle) {
  return call(__func__, [&] {
    const EventPtr event = eventOf(eventHandle);
    const StreamPtr stream = streamOf(streamHandle);
    require(event->context == stream->context, CUDA_ERROR_INVALID_HANDLE);
    if (stream->capture != nullptr) return captureRecord(*stream, *event);
    const TaskPtr point = makeTask(*stream->context);
    (event->timed ? appendCommand : append)(*stream, point);
    event->recordAt(point);
    submit(point);
  });
}

CUresult cuEventQuery(CUevent event) {
  return call(__func__, [&] {
    return isDone(taskToLookAt(*eventOf(event))) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return call(__func__, [&] {
    const EventPtr event = eventOf(handle);
    await(taskToLookAt(*event));
    healthy(*event->context);
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return call(__func__, [&] {
    const auto elapsed = timedTask(end).finishedAt - timedTask(start).finishedAt;
    deref(milliseconds) = std::chrono::duration<float, std::milli>(elapsed).count();
  });
}

CUresult cuStreamWaitEvent(CUstream streamHandle, CUevent eventHandle, unsigned int flags) {
  return call(__func__, [&] {
    require(flags == 0, CUDA_ERROR_NOT_SUPPORTED);
    const StreamPtr stream = streamOf(streamHandle);
    const EventPtr event = eventOf(eventHandle);
    if (stream->capture != nullptr || event->capture != nullptr) return captureWait(stream, *event);
    if (isDone(event->task) && !stream->isLegacy()) return;
    const TaskPtr wait = makeTask(*stream->context);
    append(*stream, wait);
    runAfter(wait, event->task);
    submit(wait);
  });
}
