// The framework's own watchdog. Like PyTorch's in 2023, it queries an event for each collective in
// flight, from a thread in global capture mode, and so invalidates any capture that is open then.
#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include "support/gpu.hpp"

class PollingWatchdog {
 public:
  explicit PollingWatchdog(const support::Gpu& gpu) : thread_([this, &gpu] { run(gpu); }) {}

  ~PollingWatchdog() {
    stopping_ = true;
    thread_.join();
  }

  // Watches the work just launched on `stream`, unless that was only captured.
  void watch(CUstream stream) {
    CUstreamCaptureStatus status;
    support::check(cuStreamIsCapturing(stream, &status));
    if (status != CU_STREAM_CAPTURE_STATUS_NONE) return;
    const std::lock_guard lock(mutex_);
    works_.emplace_back().record(stream);
  }

  // Returns whether the list was emptied in time. A negative timeout never runs out.
  bool waitUntilEmpty(std::chrono::milliseconds timeout) {
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    while (!retireFinishedWorks()) {
      if (timeout.count() >= 0 && std::chrono::steady_clock::now() >= deadline) return false;
      std::this_thread::yield();
    }
    return true;
  }

 private:
  void run(const support::Gpu& gpu) {
    gpu.makeCurrent();
    while (!stopping_) {
      retireFinishedWorks();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  bool retireFinishedWorks() {
    const std::lock_guard lock(mutex_);
    while (!works_.empty() && cuEventQuery(works_.front()) == CUDA_SUCCESS) works_.pop_front();
    return works_.empty();
  }

  std::mutex mutex_;
  std::list<support::Event> works_;
  std::atomic<bool> stopping_{false};
  std::thread thread_;
};
