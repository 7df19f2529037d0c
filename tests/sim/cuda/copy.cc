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

}  // namespace
}  // namespace sim

using namespace sim;

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, size_t bytes) {
  return call(__func__, [&] { run(nullptr, Wait::yes, copy(mapped(to, bytes), from, bytes)); });
}

CUresult cuMemcpyDtoH_v2(void* to, CUdeviceptr from, size_t bytes) {
  return call(__func__, [&] { run(nullptr, Wait::yes, copy(to, mapped(from, bytes), bytes)); });
}

CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return call(__func__, [&] {
    run(stream, isMapped(to, bytes) ? Wait::no : Wait::yes, copy(to, mapped(from, bytes), bytes));
  });
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return call(__func__,
              [&] { run(stream, Wait::no, copy(mapped(to, bytes), mapped(from, bytes), bytes)); });
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned int value, size_t count, CUstream stream) {
  return call(__func__, [&] {
    auto* first = reinterpret_cast<unsigned int*>(mapped(to, count * sizeof value));
    run(stream, Wait::no,
        quickAction(CU_GRAPH_NODE_TYPE_MEMSET, [=](Context&) { std::fill_n(first, count, value); }));
  });
}
