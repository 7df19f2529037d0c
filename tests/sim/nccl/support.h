// Errors, switches and the few habits of the CUDA runtime that NCCL passes on.
#pragma once

#include "common/host.h"
#include "nccl_api.h"

namespace sim {

inline void require(bool condition, ncclResult_t error = ncclInvalidArgument) {
  if (!condition) throw error;
}

inline void check(CUresult result) { require(result == CUDA_SUCCESS, ncclUnhandledCudaError); }

template <class Body>
ncclResult_t attempt(Body body) {
  try {
    body();
    return ncclSuccess;
  } catch (ncclResult_t error) {
    return error;
  }
}

struct Switches {
  Switches();

  int version;
  bool sockets;         // the proxy moves data, and notices dead peers
  bool symmetric;       // collectives raise no kernel-launch event
  size_t opsPerKernel;  // 0: a group call is one kernel
  long stallAfter;      // kernels of a communicator that finish; -1: all
};

inline const Switches& switches() { return immortal<Switches>(); }

// Makes a device's primary context current, as cudaSetDevice does.
void setDevice(CUdevice device);

// On a thread with no context this makes one on device 0, as the runtime does.
CUdevice currentDevice();

class RelaxedCaptureMode {
 public:
  RelaxedCaptureMode() { cuThreadExchangeStreamCaptureMode(&mode_); }
  ~RelaxedCaptureMode() { cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCaptureMode(const RelaxedCaptureMode&) = delete;
  RelaxedCaptureMode& operator=(const RelaxedCaptureMode&) = delete;

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace sim
