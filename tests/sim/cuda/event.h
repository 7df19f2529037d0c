#pragma once

#include "cuda/stream.h"

namespace sim {

struct Event {
  Context* context = nullptr;
  bool timed = false;

  // The last record: a task, or a place in a capture.
  TaskPtr task;
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> captureTail;

  void recordAt(TaskPtr point) {
    point->timed = timed;
    task = std::move(point);
    capture.reset();
  }
};
using EventPtr = std::shared_ptr<Event>;

EventPtr eventOf(CUevent handle);
size_t liveEvents();

}  // namespace sim
