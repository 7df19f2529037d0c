#pragma once

#include <array>

#include "cuda/context.h"

namespace sim {

using LaunchShape = std::array<unsigned int, 6>;  // the grid, then the block

// Copies the arguments. The function must have been loaded in `context`.
ActionPtr kernelAction(const Context& context, CUfunction function, const LaunchShape& shape,
                       void** arguments);

size_t liveModules();

}  // namespace sim
