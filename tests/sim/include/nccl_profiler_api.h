/* The layout of NCCL's profiler plugin interface, as far as the simulator raises it. */
#ifndef COLLWATCH_SIM_NCCL_PROFILER_API_H_
#define COLLWATCH_SIM_NCCL_PROFILER_API_H_

#include <stdbool.h>

#include "nccl_api.h"

enum {
  ncclProfileGroup = 1 << 0,
  ncclProfileColl = 1 << 1,
  ncclProfileP2p = 1 << 2,
  ncclProfileProxyOp = 1 << 3,
  ncclProfileProxyStep = 1 << 4,
  ncclProfileKernelCh = 1 << 6,
  ncclProfileNetPlugin = 1 << 7,
  ncclProfileGroupApi = 1 << 8,
  ncclProfileCollApi = 1 << 9,
  ncclProfileP2pApi = 1 << 10,
  ncclProfileKernelLaunch = 1 << 11
};

enum { ncclProfilerGroupStartApiStop = 23, ncclProfilerGroupEndApiStart = 24 };

/* Version 4 reads the same bytes, for the events that it has. */
typedef struct {
  uint64_t type;
  void* parentObj;
  int rank;
  union {
    struct {
      bool graphCaptured;
      int groupDepth;
    } groupApi;
    struct {
      const char* func;
      size_t count;
      const char* datatype;
      int root;
      void* stream;
      bool graphCaptured;
    } collApi;
    struct {
      const char* func;
      size_t count;
      const char* datatype;
      void* stream;
      bool graphCaptured;
    } p2pApi;
    struct {
      void* stream;
    } kernelLaunch;
    struct {
      uint64_t seqNumber;
      const char* func;
      const void* sendBuff;
      void* recvBuff;
      size_t count;
      int root;
      const char* datatype;
      uint8_t nChannels;
      uint8_t nWarps;
      const char* algo;
      const char* proto;
      void* parentGroup;
    } coll;
    struct {
      const char* func;
      const void* buff;
      const char* datatype;
      size_t count;
      int peer;
      uint8_t nChannels;
      void* parentGroup;
    } p2p;
  };
} ncclProfilerEventDescr;

typedef void (*ncclDebugLogger)(int level, unsigned long flags, const char* file, int line,
                                const char* format, ...);

typedef struct {
  const char* name;
  union {
    ncclResult_t (*init_v5)(void** context, uint64_t commHash, int* eventMask, const char* commName,
                            int nNodes, int nRanks, int rank, ncclDebugLogger log);
    ncclResult_t (*init_v4)(void** context, int* eventMask, const char* commName, uint64_t commHash,
                            int nNodes, int nRanks, int rank, ncclDebugLogger log);
  };
  ncclResult_t (*startEvent)(void* context, void** event, ncclProfilerEventDescr* description);
  ncclResult_t (*stopEvent)(void* event);
  ncclResult_t (*recordEventState)(void* event, int state, void* arguments);
  ncclResult_t (*finalize)(void* context);
} ncclProfiler;

#endif /* COLLWATCH_SIM_NCCL_PROFILER_API_H_ */
