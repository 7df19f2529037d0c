#include "cuda/task.h"

#include <deque>

#include "cuda/context.h"

namespace sim {
namespace {

class Scheduler {
 public:
  std::condition_variable progressed;

  void start(const TaskPtr& task) {
    if (task->action == nullptr) {
      finish(task);
    } else {
      enqueue(task);
    }
    ensureWorker();
  }

 private:
  bool hasWork() const { return !quick_.empty() || !blocking_.empty(); }

  void enqueue(TaskPtr task) {
    const bool mayBlock = task->action != nullptr && task->action->mayBlock;
    (mayBlock ? blocking_ : quick_).push_back(std::move(task));
  }

  // A task that is ready never waits behind one that blocks.
  void ensureWorker() {
    if (available_ > 0 || !hasWork()) return;
    ++available_;
    if (sleeping_ == 0) return quietThread([this] { work(); }).detach();
    --sleeping_;
    ++wakeUps_;
    woken_.notify_one();
  }

  void work() {
    const std::lock_guard lock(driverMutex());
    for (;;) {
      while (hasWork()) runNext();
      --available_;
      ++sleeping_;
      waitUnlocked(woken_, [this] { return wakeUps_ > 0; });
      --wakeUps_;
    }
  }

  void runNext() {
    auto& queue = quick_.empty() ? blocking_ : quick_;
    const TaskPtr task = std::move(queue.front());
    queue.pop_front();
    if (task->action != nullptr && task->context->fault == CUDA_SUCCESS) {
      if (task->action->mayBlock) {
        runUnlocked(*task);
      } else {
        task->action->run(*task->context);
      }
    }
    finish(task);
  }

  void runUnlocked(const Task& task) {
    Context& context = *task.context;
    --available_;
    ensureWorker();
    ++context.runningTasks;
    driverMutex().unlock();
    task.action->run(context);
    driverMutex().lock();
    --context.runningTasks;
    ++available_;
    if (context.fault != CUDA_SUCCESS) progressed.notify_all();
  }

  void finish(const TaskPtr& task) {
    task->done = true;
    if (task->timed) task->finishedAt = std::chrono::steady_clock::now();
    for (TaskPtr& successor : task->successors) {
      if (--successor->unfinishedPredecessors == 0) enqueue(std::move(successor));
    }
    task->successors.clear();
    task->action.reset();
    task->held.reset();
    if (task->awaited) progressed.notify_all();
  }

  std::deque<TaskPtr> quick_, blocking_;
  std::condition_variable woken_;
  int available_ = 0;  // workers that are awake and not inside a blocking action
  int sleeping_ = 0;
  int wakeUps_ = 0;
};

Scheduler& scheduler() { return immortal<Scheduler>(); }

bool isOver(const Task& task) { return task.done || task.context->fault != CUDA_SUCCESS; }

}  // namespace

ActionPtr quickAction(CUgraphNodeType type, std::function<void(Context&)> run) {
  return std::make_shared<Action>(Action{type, false, std::move(run)});
}

ActionPtr blockingAction(CUgraphNodeType type, std::function<void(Context&)> run) {
  return std::make_shared<Action>(Action{type, true, std::move(run)});
}

ActionPtr hostAction(CUhostFn function, void* userData) {
  require(function != nullptr);
  return blockingAction(CU_GRAPH_NODE_TYPE_HOST, [=](Context&) {
    if (driverHasShutDown()) return;
    insideHostFunction = true;
    function(userData);
    insideHostFunction = false;
  });
}

TaskPtr makeTask(Context& context, ActionPtr action) {
  auto task = std::make_shared<Task>();
  task->context = &context;
  task->action = std::move(action);
  return task;
}

void runAfter(const TaskPtr& task, const TaskPtr& predecessor) {
  if (isDone(predecessor)) return;
  predecessor->successors.push_back(task);
  ++task->unfinishedPredecessors;
}

void submit(const TaskPtr& task) {
  if (task->unfinishedPredecessors == 0) scheduler().start(task);
}

void await(TaskPtr task) {
  if (isDone(task)) return;
  task->awaited = true;
  waitUnlocked(scheduler().progressed, [&] { return isOver(*task); });
}

void awaitBriefly(TaskPtr task, std::chrono::milliseconds limit) {
  task->awaited = true;
  std::unique_lock lock(driverMutex(), std::adopt_lock);
  scheduler().progressed.wait_for(lock, limit, [&] { return isOver(*task); });
  lock.release();
}

void raiseFault(Context& context, CUresult error) {
  context.fault = error;
  scheduler().progressed.notify_all();
}

void awaitQuiet(const Context& context) {
  waitUnlocked(scheduler().progressed, [&] { return context.runningTasks == 0; });
}

}  // namespace sim
