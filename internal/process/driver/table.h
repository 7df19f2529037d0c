/* The CUDA driver functions that collwatch calls, as found in the host's own libcuda.
 * Handles are pointers, and results are CUresult. */
#ifndef COLLWATCH_DRIVER_TABLE_H_
#define COLLWATCH_DRIVER_TABLE_H_

#include <stddef.h>
#include <stdint.h>

typedef struct {
  void* func;
  unsigned grid[3], block[3], sharedBytes;
  void** params;
  void** extra;
} cw_kernel_node_params;

typedef struct {
  int (*cuGetErrorName)(int, const char**);
  int (*cuCtxGetCurrent)(void**);
  int (*cuCtxGetDevice)(int*);
  int (*cuCtxGetId)(void*, unsigned long long*);
  int (*cuCtxPushCurrent_v2)(void*);
  int (*cuCtxPopCurrent_v2)(void**);
  int (*cuThreadExchangeStreamCaptureMode)(int*);
  int (*cuStreamGetCtx)(void*, void**);
  int (*cuStreamGetId)(void*, unsigned long long*);
  int (*cuStreamIsCapturing)(void*, int*);
  int (*cuEventCreate)(void**, unsigned);
  int (*cuEventRecord)(void*, void*);
  int (*cuEventQuery)(void*);

  int (*cuModuleLoadData)(void**, const void*);
  int (*cuModuleGetFunction)(void**, void*, const char*);
  int (*cuMemHostRegister_v2)(void*, size_t, unsigned);
  int (*cuMemHostGetDevicePointer_v2)(uint64_t*, void*, unsigned);
  int (*cuLaunchKernel)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**,
                        void**);
  int (*cuStreamGetCaptureInfo_v2)(void*, int*, uint64_t*, void**, const uintptr_t**, size_t*);
  int (*cuGraphAddKernelNode)(void**, void*, const uintptr_t*, size_t, const cw_kernel_node_params*);
  int (*cuGraphAddDependencies)(void*, const uintptr_t*, const uintptr_t*, size_t);
  int (*cuGraphRemoveDependencies)(void*, const uintptr_t*, const uintptr_t*, size_t);
  int (*cuGraphGetNodes)(void*, uintptr_t*, size_t*);
  int (*cuGraphNodeGetType)(void*, int*);
  int (*cuGraphGetEdges)(void*, uintptr_t*, uintptr_t*, size_t*);
  int (*cuUserObjectCreate)(void**, void*, void (*)(void*), unsigned, unsigned);
  int (*cuUserObjectRelease)(void*, unsigned);
  int (*cuGraphRetainUserObject)(void*, void*, unsigned, unsigned);

  /* From CUDA 12.3, edges may carry data, and the older queries then fail. NULL before. */
  int (*cuStreamGetCaptureInfo_v3)(void*, int*, uint64_t*, void**, const uintptr_t**, const void**, size_t*);
  int (*cuGraphGetEdges_v2)(void*, uintptr_t*, uintptr_t*, uint64_t*, size_t*);
  int (*cuDeviceGetPCIBusId)(char*, int, int);
  /* Only a core dump needs these. */
  int (*cuDeviceGetAttribute)(int*, int, int);
  int (*cuCoredumpSetAttributeGlobal)(int, void*, size_t*);
  int (*cuCtxSetFlags)(unsigned);
  int (*cuStreamCreate)(void**, unsigned);
  /* Only the preload needs these. */
  int (*cuDevicePrimaryCtxRetain)(void**, int);
  int (*cuDevicePrimaryCtxRelease_v2)(int);
} cw_cuda;

enum {
  CW_LEGACY_STREAM = 1,
  CW_PER_THREAD_STREAM = 2,
  CW_CAPTURE_NONE = 0,
  CW_CAPTURE_ACTIVE = 1,
  CW_CAPTURE_MODE_RELAXED = 2,
  CW_EVENT_DISABLE_TIMING = 2,
  CW_CONTEXT_IS_DESTROYED = 709,
  CW_CAPTURE_INVALIDATED = 901
};

typedef struct {
  int result;
  /* CUDA's id plus one; 0 unless a valid capture is under way. */
  uint64_t id;
  uintptr_t graph;
  const uintptr_t* tail;
  size_t tail_length;
} cw_capture_info;

static inline cw_capture_info cw_ask_capture(const cw_cuda* cuda, void* stream) {
  cw_capture_info info = {0};
  int status = CW_CAPTURE_NONE;
  void* graph = NULL;
  const void* edge_data;
  info.result = cuda->cuStreamGetCaptureInfo_v3
                    ? cuda->cuStreamGetCaptureInfo_v3(stream, &status, &info.id, &graph, &info.tail, &edge_data,
                                                      &info.tail_length)
                    : cuda->cuStreamGetCaptureInfo_v2(stream, &status, &info.id, &graph, &info.tail, &info.tail_length);
  if (info.result != 0 || status != CW_CAPTURE_ACTIVE) return (cw_capture_info){.result = info.result};
  info.id++;
  info.graph = (uintptr_t)graph;
  return info;
}

#endif
