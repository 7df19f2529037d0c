#pragma once

#include "cuda/context.h"

namespace sim {

// Ends the context, after a dump if one has been asked for.
void trap(Context& context);

}  // namespace sim
