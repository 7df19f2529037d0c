#pragma once

#include "nccl/group.h"

namespace sim {

// First use of a peer blocks on the host until that peer uses the connection too.
// A group offers all of its connections before it waits for any.
void offerConnections(const Batch& batch);
void awaitConnections(const Batch& batch);

// Puts the batch's kernels on its stream, or into its graph.
void launch(const Batch& batch);

}  // namespace sim
