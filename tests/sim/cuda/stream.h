#pragma once

#include <deque>

#include "cuda/context.h"

namespace sim {

struct Capture;

struct Stream {
  Context* context = nullptr;
  unsigned long long id = 0;
  bool blocking = false;  // ordered with the legacy stream
  bool destroyed = false;
  TaskPtr tail;
  Connection* connection = nullptr;
  std::deque<TaskPtr> launches;  // the launch queue; finished ones leave it lazily

  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> captureTail;

  bool isLegacy() const { return context->legacyStream.get() == this; }
};

StreamPtr makeStream(Context& context, bool blocking);

// Resolves the default streams too, and throws the context's sticky error.
StreamPtr streamOf(CUstream handle);

// Blocks while the stream's launch queue is full.
void awaitRoom(Stream& stream);

// Orders a task that is not yet submitted after the stream's work, as its new tail.
void append(Stream& stream, const TaskPtr& task);

// The same for a task that goes through the stream's connection: a launch, or an event that keeps the time.
void appendCommand(Stream& stream, const TaskPtr& task);

// Runs the action in stream order, or adds it to the stream's capture and returns null.
TaskPtr launch(Stream& stream, ActionPtr action);

size_t liveStreams();

}  // namespace sim
