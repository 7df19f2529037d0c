#pragma once

#include "cuda/context.h"

namespace sim {

enum class MemoryKind { device, pinned, registered };

// Whether a kernel may touch these bytes.
bool isMapped(const void* pointer, size_t bytes);

void releaseMemoryOf(const Context& context);

struct MemoryUse {
  size_t ranges = 0;
  size_t bytes = 0;
};
MemoryUse memoryUse(MemoryKind kind);

}  // namespace sim
