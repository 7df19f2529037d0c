#include "support/gpu.hpp"

#include <cstring>

namespace support {
namespace {

constexpr char kernels[] =
#include "kernels.ptx.inc"
    ;

// Loaded now, since a lazy load would wait for a kernel that a test has left spinning.
CUfunction load(CUmodule module, const char* name) {
  CUfunction function = nullptr;
  check(cuModuleGetFunction(&function, module, name));
  check(cuFuncLoad(function));
  return function;
}

template <class... Args>
void launch(CUfunction kernel, unsigned blocks, unsigned threads, CUstream stream, Args... args) {
  void* params[] = {&args..., nullptr};
  check(cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, params, nullptr));
}

}  // namespace

Stream::Stream() {
  CUstream stream = nullptr;
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  adopt(stream);
}

void Stream::waitFor(CUstream other) const {
  Event event;
  event.record(other);
  check(cuStreamWaitEvent(*this, event, 0));
}

Event::Event(unsigned flags) {
  CUevent event = nullptr;
  check(cuEventCreate(&event, flags));
  adopt(event);
}

Buffer::Buffer(size_t count) : count_(count) {
  CUdeviceptr data = 0;
  check(cuMemAlloc_v2(&data, count * sizeof(float)));
  adopt(reinterpret_cast<float*>(data));
}

void Buffer::fill(float value, CUstream stream) const {
  uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  check(cuMemsetD32Async(address(), bits, count_, stream));
}

std::vector<float> Buffer::read(CUstream stream) const {
  std::vector<float> values(count_);
  check(cuMemcpyDtoHAsync_v2(values.data(), address(), count_ * sizeof(float), stream));
  check(cuStreamSynchronize(stream));
  return values;
}

Gate::Gate() {
  void* memory = nullptr;
  check(cuMemHostAlloc(&memory, sizeof(uint32_t), CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
  adopt(static_cast<uint32_t*>(memory));
  close();
}

Gpu::Gpu(int device) {
  CUdevice handle = 0;
  CUmodule module = nullptr;
  check(cuInit(0));
  check(cuDeviceGet(&handle, device));
  check(cuDevicePrimaryCtxRetain(&context_, handle));
  makeCurrent();
  check(cuModuleLoadData(&module, kernels));
  spin_ = load(module, "test_spin");
  sleep_ = load(module, "test_sleep");
  fault_ = load(module, "test_fault");
  add_ = load(module, "test_add");
}

void Gpu::spin(CUstream stream, const Gate& gate) const { launch(spin_, 1, 1, stream, static_cast<uint32_t*>(gate)); }

void Gpu::sleep(CUstream stream, std::chrono::nanoseconds duration) const {
  launch(sleep_, 1, 1, stream, static_cast<uint64_t>(duration.count()));
}

void Gpu::fault(CUstream stream) const { launch(fault_, 1, 1, stream); }

void Gpu::add(CUstream stream, const Buffer& data, float value) const {
  constexpr uint32_t threads = 256;
  const auto count = static_cast<uint32_t>(data.count());
  launch(add_, (count + threads - 1) / threads, threads, stream, static_cast<float*>(data), value, count);
}

}  // namespace support
