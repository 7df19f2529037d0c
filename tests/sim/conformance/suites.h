#pragma once

#include <string>

#include "nccl_api.h"

void checkCaptureTable();
void checkGraphs();
void checkProfilerEvents();
void checkQueues();

// Each runs in two processes, as the two ranks of `comm`.
void checkCollectives(ncclComm_t comm, int rank);
void checkProxyEvents(ncclComm_t comm, int rank);
void checkRevoke(ncclComm_t comm, int rank);
void checkAbort(ncclComm_t comm, int rank);

// Makes NCCL load the recording plugin; call it before the first communicator.
void recordProfilerEvents();
// The events since the last call.
std::string takeProfilerEvents();
