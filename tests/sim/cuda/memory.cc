// Allocation. Device memory is host memory that the driver keeps a record of.
#include "cuda/memory.h"

#include <cstring>

#include "cuda/capture.h"

namespace sim {
namespace {

constexpr size_t kAlignment = 256;
// Fresh memory is not promised to be zero.
constexpr int kUninitialized = 0xA5;

struct Range {
  size_t bytes;
  MemoryKind kind;
  Context* context;
};
using Ranges = std::map<uintptr_t, Range>;

Ranges& ranges() { return immortal<Ranges>(); }

uintptr_t addressOf(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

// The last range that overlaps these bytes.
const Ranges::value_type* overlapping(uintptr_t address, size_t bytes) {
  auto range = ranges().lower_bound(address + bytes);
  if (range == ranges().begin()) return nullptr;
  --range;
  return range->first + range->second.bytes > address ? &*range : nullptr;
}

void* allocate(MemoryKind kind, size_t bytes) {
  Context& context = currentContext();
  refuseUnsafeCall();
  require(bytes > 0);
  void* memory = nullptr;
  require(posix_memalign(&memory, kAlignment, bytes) == 0, CUDA_ERROR_OUT_OF_MEMORY);
  std::memset(memory, kUninitialized, bytes);
  ranges()[addressOf(memory)] = {bytes, kind, &context};
  return memory;
}

Ranges::iterator forget(Ranges::iterator range) {
  if (range->second.kind != MemoryKind::registered) std::free(reinterpret_cast<void*>(range->first));
  return ranges().erase(range);
}

// Like the real driver, this waits for the device, and so blocks behind a hung kernel.
void release(MemoryKind kind, uintptr_t address) {
  const auto find = [&] {
    const auto range = ranges().find(address);
    require(range != ranges().end() && range->second.kind == kind);
    return range;
  };
  refuseUnsafeCall();
  if (address == 0) return;
  synchronize(*find()->second.context);
  forget(find());
}

}  // namespace

bool isMapped(const void* pointer, size_t bytes) {
  const uintptr_t address = addressOf(pointer);
  const auto* range = overlapping(address, 1);
  return range != nullptr && bytes <= range->first + range->second.bytes - address;
}

void releaseMemoryOf(const Context& context) {
  for (auto range = ranges().begin(); range != ranges().end();) {
    range = range->second.context == &context ? forget(range) : std::next(range);
  }
}

MemoryUse memoryUse(MemoryKind kind) {
  MemoryUse use;
  for (const auto& [address, range] : ranges()) {
    if (range.kind != kind) continue;
    ++use.ranges;
    use.bytes += range.bytes;
  }
  return use;
}

}  // namespace sim

using namespace sim;

CUresult cuMemAlloc_v2(CUdeviceptr* pointer, size_t bytes) {
  return call(__func__, [&] {
    require(pointer != nullptr);
    *pointer = addressOf(allocate(MemoryKind::device, bytes));
  });
}

CUresult cuMemFree_v2(CUdeviceptr pointer) {
  return call(__func__, [&] { release(MemoryKind::device, pointer); });
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned int) {
  return call(__func__, [&] {
    require(pointer != nullptr);
    *pointer = allocate(MemoryKind::pinned, bytes);
  });
}

CUresult cuMemFreeHost(void* pointer) {
  return call(__func__, [&] { release(MemoryKind::pinned, addressOf(pointer)); });
}

CUresult cuMemHostRegister_v2(void* pointer, size_t bytes, unsigned int) {
  return call(__func__, [&] {
    Context& context = currentContext();
    refuseUnsafeCall();
    require(pointer != nullptr && bytes > 0);
    require(overlapping(addressOf(pointer), bytes) == nullptr,
            CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    ranges()[addressOf(pointer)] = {bytes, MemoryKind::registered, &context};
  });
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr* device, void* host, unsigned int flags) {
  return call(__func__, [&] {
    currentContext();
    const auto* range = overlapping(addressOf(host), 1);
    require(flags == 0 && range != nullptr && range->second.kind != MemoryKind::device);
    deref(device) = addressOf(host);
  });
}
