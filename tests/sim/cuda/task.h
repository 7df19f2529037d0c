// The simulated GPU. Streams and graph launches are both chains of tasks, which a
// pool of threads runs as soon as their predecessors are done.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <vector>

#include "cuda/call.h"

namespace sim {

struct Context;

struct Action {
  CUgraphNodeType type;
  bool mayBlock;  // if so, it runs without the driver's lock
  std::function<void(Context&)> run;
};
using ActionPtr = std::shared_ptr<const Action>;

ActionPtr quickAction(CUgraphNodeType type, std::function<void(Context&)> run);
ActionPtr blockingAction(CUgraphNodeType type, std::function<void(Context&)> run);
ActionPtr hostAction(CUhostFn function, void* userData);

struct Task;
using TaskPtr = std::shared_ptr<Task>;

struct Task {
  Context* context = nullptr;
  ActionPtr action;                  // null: only a point in time
  std::shared_ptr<const void> held;  // released when the task is done
  std::vector<TaskPtr> successors;
  int unfinishedPredecessors = 0;
  bool done = false;
  bool awaited = false;
  bool timed = false;
  std::chrono::steady_clock::time_point finishedAt;
};

inline bool isDone(const TaskPtr& task) { return task == nullptr || task->done; }

// Make a task, order it after others (null ones count as done), then submit it.
TaskPtr makeTask(Context& context, ActionPtr action = nullptr);
void runAfter(const TaskPtr& task, const TaskPtr& predecessor);
void submit(const TaskPtr& task);

// Blocks, without the lock, until the task is done or its context has faulted.
void await(TaskPtr task);
void awaitBriefly(TaskPtr task, std::chrono::milliseconds limit);

// Makes `error` the context's sticky error; its remaining tasks are skipped.
void raiseFault(Context& context, CUresult error);

// Blocks until no task of a faulted context is running.
void awaitQuiet(const Context& context);

}  // namespace sim
