// A watchdog that knows nothing of captures: its thread stays in global capture mode.
#pragma once

#include <atomic>
#include <list>
#include <mutex>

#include "scenario.hpp"

class NaivePoller {
 public:
  ~NaivePoller() {
    stopping_ = true;
    if (thread_.joinable()) thread_.join();
  }

  void start(const Gpu& gpu) {
    thread_ = std::thread([this, &gpu] {
      gpu.makeCurrent();
      for (; !stopping_; sleep_for(200us)) poll();
    });
  }

  void watch(CUstream stream) {
    const std::lock_guard lock(mutex_);
    events_.emplace_back().record(stream);
  }

  // Returns whether nothing is left to poll.
  bool poll() {
    const std::lock_guard lock(mutex_);
    events_.remove_if([](const Event& event) { return cuEventQuery(event) == CUDA_SUCCESS; });
    return events_.empty();
  }

 private:
  std::mutex mutex_;
  std::list<Event> events_;
  std::atomic<bool> stopping_{false};
  std::thread thread_;
};
