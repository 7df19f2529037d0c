#pragma once

#include <vector>

#include "conformance/check.h"

// Makes device 0 current on this thread.
inline void useGpu() {
  CUcontext context;
  MUST(cuInit(0));
  MUST(cuDevicePrimaryCtxRetain(&context, 0));
  MUST(cuCtxSetCurrent(context));
}

inline CUstream newStream() {
  CUstream stream;
  MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

inline CUevent recordedEvent(CUstream stream) {
  CUevent event;
  MUST(cuEventCreate(&event, CU_EVENT_DEFAULT));
  MUST(cuEventRecord(event, stream));
  return event;
}

// A buffer on the device that lasts as long as the process.
struct Floats {
  explicit Floats(size_t size, float value = 0) : count(size) {
    MUST(cuMemAlloc_v2(&address, count * sizeof(float)));
    MUST(cuMemcpyHtoD_v2(address, std::vector<float>(count, value).data(), count * sizeof(float)));
    MUST(cuStreamSynchronize(nullptr));
  }

  float* data() const { return reinterpret_cast<float*>(address); }

  float at(size_t index) const {
    float value;
    MUST(cuMemcpyDtoH_v2(&value, address + index * sizeof value, sizeof value));
    return value;
  }

  size_t count;
  CUdeviceptr address = 0;
};

template <class Body>
CUgraph captured(CUstream stream, Body body) {
  CUgraph graph;
  MUST(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  body();
  MUST(cuStreamEndCapture(stream, &graph));
  return graph;
}

inline CUgraphExec instantiate(CUgraph graph) {
  CUgraphExec exec;
  MUST(cuGraphInstantiateWithFlags(&exec, graph, 0));
  return exec;
}

inline ncclComm_t oneRankComm(ncclConfig_t* config = nullptr) {
  ncclUniqueId id;
  ncclComm_t comm;
  MUST(ncclGetUniqueId(&id));
  const ncclResult_t result = config == nullptr ? ncclCommInitRank(&comm, 1, id, 0)
                                                : ncclCommInitRankConfig(&comm, 1, id, 0, config);
  if (result != ncclInProgress) MUST(result);
  return comm;
}
