// The frame around every driver call: one lock, planted faults, errors as exceptions.
#pragma once

#include <condition_variable>
#include <mutex>
#include <type_traits>

#include "common/handles.h"
#include "common/host.h"
#include "cuda_api.h"

namespace sim {

// Guards all of the driver's state. Functions in this folder expect it to be held.
std::mutex& driverMutex();

template <class Predicate>
void waitUnlocked(std::condition_variable& changed, Predicate isOver) {
  std::unique_lock lock(driverMutex(), std::adopt_lock);
  changed.wait(lock, isOver);
  lock.release();
}

inline void require(bool condition, CUresult error = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) throw error;
}

// A required pointer argument.
template <class T>
T& deref(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

template <class Handle, class T>
const std::shared_ptr<T>& lookUp(const Handles<Handle, T>& handles, Handle handle,
                                 CUresult error = CUDA_ERROR_INVALID_HANDLE) {
  const auto& object = handles.find(handle);
  require(object != nullptr, error);
  return object;
}

// Host functions and user objects' destructors may not call the driver.
extern thread_local bool insideHostFunction;

bool driverHasShutDown();
void markInitialized();

// Why the call `name` may not run, or CUDA_SUCCESS. Called without the lock.
CUresult admit(const char* name);

template <class Body>
CUresult call(const char* name, Body body) {
  if (const CUresult refusal = admit(name)) return refusal;
  const std::lock_guard lock(driverMutex());
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return CUDA_SUCCESS;
    } else {
      return body();
    }
  } catch (CUresult error) {
    return error;
  }
}

long long blockedCalls();

}  // namespace sim
