// A GPU and its resources, through the driver API alone. All but Gpu need a current context.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <vector>

#include "support/check.hpp"

namespace support {

// Owns a driver handle, and converts to it.
template <class Handle, auto Destroy>
class Owned {
 public:
  operator Handle() const { return handle_.get(); }

 protected:
  void adopt(Handle handle) { handle_.reset(handle); }

 private:
  struct Deleter {
    void operator()(Handle handle) const { Destroy(handle); }
  };
  std::unique_ptr<std::remove_pointer_t<Handle>, Deleter> handle_;
};

class Stream : public Owned<CUstream, cuStreamDestroy_v2> {
 public:
  Stream();
  void synchronize() const { check(cuStreamSynchronize(*this)); }
  // Orders this stream after what `other` holds now. In a capture, forks or joins a branch.
  void waitFor(CUstream other) const;
};

class Event : public Owned<CUevent, cuEventDestroy_v2> {
 public:
  explicit Event(unsigned flags = CU_EVENT_DISABLE_TIMING);
  void record(CUstream stream) const { check(cuEventRecord(*this, stream)); }
};

inline void freeOnDevice(float* data) { cuMemFree_v2(reinterpret_cast<CUdeviceptr>(data)); }

// Floats on the device. Destroying it waits for the whole device.
class Buffer : public Owned<float*, freeOnDevice> {
 public:
  explicit Buffer(size_t count);
  size_t count() const { return count_; }
  void fill(float value, CUstream stream) const;
  // Waits for the stream.
  std::vector<float> read(CUstream stream) const;

 private:
  CUdeviceptr address() const { return reinterpret_cast<CUdeviceptr>(static_cast<float*>(*this)); }
  size_t count_;
};

// A flag in pinned memory that holds Gpu::spin until it is opened. It starts closed.
class Gate : public Owned<uint32_t*, cuMemFreeHost> {
 public:
  Gate();
  ~Gate() { open(); }
  void open() const { __atomic_store_n(flag(), 1, __ATOMIC_SEQ_CST); }
  void close() const { __atomic_store_n(flag(), 0, __ATOMIC_SEQ_CST); }
  bool isOpen() const { return __atomic_load_n(flag(), __ATOMIC_SEQ_CST) != 0; }

 private:
  uint32_t* flag() const { return *this; }
};

// A device's primary context, made current, with the test kernels loaded.
class Gpu {
 public:
  explicit Gpu(int device = 0);
  void makeCurrent() const { check(cuCtxSetCurrent(context_)); }

  void spin(CUstream stream, const Gate& gate) const;
  void sleep(CUstream stream, std::chrono::nanoseconds duration) const;
  void fault(CUstream stream) const;
  void add(CUstream stream, const Buffer& data, float value) const;

 private:
  CUcontext context_ = nullptr;
  CUfunction spin_ = nullptr, sleep_ = nullptr, fault_ = nullptr, add_ = nullptr;
};

}  // namespace support
