#include "cuda/stream.h"

#include <algorithm>

#include "cuda/capture.h"

namespace sim {
namespace {

Handles<CUstream, Stream>& streams() { return immortal<Handles<CUstream, Stream>>(); }

StreamPtr perThreadStream(Context& context) {
  StreamPtr& stream = context.perThreadStreams[std::this_thread::get_id()];
  if (stream == nullptr) stream = makeStream(context, /*blocking=*/true);
  return stream;
}

void orderAfterStream(const TaskPtr& task, const Stream& stream) {
  if (stream.isLegacy()) {
    refuseDuringBlockingCapture(*stream.context);
    for (const StreamPtr& other : stream.context->streams) {
      if (other->blocking) runAfter(task, other->tail);
    }
    return;
  }
  runAfter(task, stream.tail);
  if (stream.blocking) runAfter(task, stream.context->legacyStream->tail);
}

// A task that is done once the stream's present work is.
TaskPtr presentWork(const Stream& stream) {
  if (stream.capture != nullptr) breakCapture(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  refuseUnsafeCall();
  if (!stream.isLegacy()) return stream.tail;
  const TaskPtr work = makeTask(*stream.context);
  orderAfterStream(work, stream);
  submit(work);
  return work;
}

// A stream keeps its connection while it has work. An idle one takes the least busy.
Connection& connectionOf(Stream& stream) {
  static const long count = std::clamp(numberSetting("CUDA_DEVICE_MAX_CONNECTIONS", 8), 1L, 32L);
  if (stream.connection != nullptr && !isDone(stream.tail)) return *stream.connection;
  auto& all = stream.context->connections;
  all.resize(count);
  const auto load = [](const Connection& c) { return 2 * !isDone(c.taken) + !isDone(c.last); };
  stream.connection = &*std::min_element(all.begin(), all.end(), [&](auto& a, auto& b) { return load(a) < load(b); });
  return *stream.connection;
}

void forgetFinishedStreams(Context& context) {
  auto& all = context.streams;
  const auto finished = [](const StreamPtr& stream) {
    return stream->destroyed && isDone(stream->tail);
  };
  all.erase(std::remove_if(all.begin(), all.end(), finished), all.end());
}

}  // namespace

StreamPtr makeStream(Context& context, bool blocking) {
  static unsigned long long lastId = 0;
  auto stream = std::make_shared<Stream>();
  stream->context = &context;
  stream->id = ++lastId;
  stream->blocking = blocking;
  context.streams.push_back(stream);
  return stream;
}

StreamPtr streamOf(CUstream handle) {
  if (handle == nullptr || handle == CU_STREAM_LEGACY) return currentContext().legacyStream;
  if (handle == CU_STREAM_PER_THREAD) return perThreadStream(currentContext());
  const StreamPtr& stream = lookUp(streams(), handle);
  healthy(*stream->context);
  return stream;
}

void awaitRoom(Stream& stream) {
  static const size_t depth = std::max(numberSetting("SIM_QUEUE_DEPTH", 1024), 1L);
  auto& launches = stream.launches;
  for (;;) {
    while (!launches.empty() && launches.front()->done) launches.pop_front();
    if (launches.size() < depth) return;
    const TaskPtr oldest = launches.front();
    // Letting half of the queue drain saves a thread switch for every launch.
    awaitBriefly(launches[depth / 2], std::chrono::milliseconds(5));
    await(oldest);
    healthy(*stream.context);
  }
}

void append(Stream& stream, const TaskPtr& task) {
  orderAfterStream(task, stream);
  stream.tail = task;
}

void appendCommand(Stream& stream, const TaskPtr& task) {
  Connection& connection = connectionOf(stream);
  const TaskPtr taken = makeTask(*stream.context);
  append(stream, taken);
  runAfter(taken, connection.taken);
  submit(taken);
  runAfter(task, taken);
  stream.tail = task;
  connection = {taken, task};
}

TaskPtr launch(Stream& stream, ActionPtr action) {
  if (stream.capture != nullptr) {
    captureAction(stream, std::move(action));
    return nullptr;
  }
  awaitRoom(stream);
  const TaskPtr task = makeTask(*stream.context, std::move(action));
  appendCommand(stream, task);
  stream.launches.push_back(task);
  submit(task);
  return task;
}

size_t liveStreams() { return streams().size(); }

}  // namespace sim

using namespace sim;

CUresult cuStreamCreate(CUstream* stream, unsigned int flags) {
  return call(__func__, [&] {
    require(stream != nullptr && flags <= CU_STREAM_NON_BLOCKING);
    *stream = streams().add(makeStream(currentContext(), flags == CU_STREAM_DEFAULT));
  });
}

CUresult cuStreamDestroy_v2(CUstream handle) {
  return call(__func__, [&] {
    const StreamPtr stream = lookUp(streams(), handle);
    abandonCapture(*stream);
    stream->destroyed = true;
    streams().remove(handle);
    forgetFinishedStreams(*stream->context);
    healthy(*stream->context);
  });
}

CUresult cuStreamQuery(CUstream stream) {
  return call(__func__, [&] {
    return isDone(presentWork(*streamOf(stream))) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return call(__func__, [&] {
    const StreamPtr stream = streamOf(handle);
    await(presentWork(*stream));
    healthy(*stream->context);
  });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  auto capture = CU_STREAM_CAPTURE_STATUS_NONE;
  cuStreamIsCapturing(stream, &capture);
  if (capture == CU_STREAM_CAPTURE_STATUS_INVALIDATED) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  return call(__func__, [&] { deref(context) = streamOf(stream)->context->handle; });
}

CUresult cuStreamGetId(CUstream handle, unsigned long long* id) {
  return call(__func__, [&] {
    const StreamPtr stream = streamOf(handle);
    if (stream->capture != nullptr) breakCapture(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    deref(id) = stream->id;
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* userData) {
  return call(__func__, [&] { launch(*streamOf(stream), hostAction(function, userData)); });
}
