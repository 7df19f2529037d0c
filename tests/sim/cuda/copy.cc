// Copies and fills.
#include <algorithm>
#include <cstring>

#include "cuda/memory.h"
#include "cuda/stream.h"

namespace sim {
namespace {

enum class Wait { no, yes };

char* mapped(CUdeviceptr address, size_t bytes) {
  char* pointer = reinterpret_cast<char*>(address);
  require(bytes == 0 || isMapped(pointer, bytes));
  return pointer;
}

void run(CUstream handle, Wait wait, ActionPtr action) {
  const StreamPtr stream = streamOf(handle);
  const TaskPtr task = launch(*stream, std::move(action));
  if (wait == Wait::no) return;
  await(task);
  healthy(*stream->context);
}

ActionPtr copy(void* to, const void* from, size_t bytes) {
  require(bytes == 0 || (to != nullptr && from != nullptr));
  return quickAction(CU_GRAPH_NODE_TYPE_MEMCPY, [=](Context&) { std::memmove(to, from, bytes); });
}

// Pageable memory is read before the call returns, except in a capture.
ActionPtr upload(void* to, const void* from, size_t bytes, const Stream& stream) {
  if (stream.capture != nullptr || from == nullptr || isMapped(from, bytes)) {
    return copy(to, from, bytes);
  }
  const auto* first = static_cast<const char*>(from);
  return quickAction(CU_GRAPH_NODE_TYPE_MEMCPY,
                     [to, staged = std::vector<char>(first, first + bytes)](Context&) {
                       std::copy(staged.begin(), staged.end(), static_cast<char*>(to));
                     });
}

template <class T>
CUresult fill(const char* name, CUdeviceptr to, T value, size_t count, CUstream stream) {
  return call(name, [&] {
    T* first = reinterpret_cast<T*>(mapped(to, count * sizeof(T)));
    run(stream, Wait::no,
        quickAction(CU_GRAPH_NODE_TYPE_MEMSET, [=](Context&) { std::fill_n(first, count, value); }));
  });
}

CUresult copyOnDevice(const char* name, CUdeviceptr to, CUdeviceptr from, size_t bytes,
                      CUstream stream) {
  return call(name,
              [&] { run(stream, Wait::no, copy(mapped(to, bytes), mapped(from, bytes), bytes)); });
}

}  // namespace
}  // namespace sim

using namespace sim;

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, size_t bytes) {
  return call(__func__, [&] { run(nullptr, Wait::yes, copy(mapped(to, bytes), from, bytes)); });
}

CUresult cuMemcpyDtoH_v2(void* to, CUdeviceptr from, size_t bytes) {
  return call(__func__, [&] { run(nullptr, Wait::yes, copy(to, mapped(from, bytes), bytes)); });
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return copyOnDevice(__func__, to, from, bytes, nullptr);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return call(__func__, [&] {
    run(stream, Wait::no, upload(mapped(to, bytes), from, bytes, *streamOf(stream)));
  });
}

CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return call(__func__, [&] {
    run(stream, isMapped(to, bytes) ? Wait::no : Wait::yes, copy(to, mapped(from, bytes), bytes));
  });
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copyOnDevice(__func__, to, from, bytes, stream);
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t count) {
  return fill(__func__, to, value, count, nullptr);
}

CUresult cuMemsetD32_v2(CUdeviceptr to, unsigned int value, size_t count) {
  return fill(__func__, to, value, count, nullptr);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return fill(__func__, to, value, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned int value, size_t count, CUstream stream) {
  return fill(__func__, to, value, count, stream);
}
