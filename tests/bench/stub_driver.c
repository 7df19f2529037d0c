/* A CUDA driver whose calls return at once, and whose work has always finished. */
#include <stdlib.h>

enum { NOT_SUPPORTED = 801, EVENT_SIZE = 640 };

static char the_context;

#define SUCCEEDS(name) \
  int name(void) { return 0; }
#define UNSUPPORTED(name) \
  int name(void) { return NOT_SUPPORTED; }
#define GIVES(name, parameters, value) \
  int name parameters {                \
    *out = value;                      \
    return 0;                          \
  }

GIVES(cuCtxGetCurrent, (void** out), &the_context)
GIVES(cuCtxGetDevice, (int* out), 0)
GIVES(cuCtxGetId, (void* context, unsigned long long* out), 1)
GIVES(cuStreamGetCtx, (void* stream, void** out), &the_context)
GIVES(cuStreamGetId, (void* stream, unsigned long long* out), 1)
GIVES(cuStreamIsCapturing, (void* stream, int* out), 0)
GIVES(cuEventCreate, (void** out), malloc(EVENT_SIZE))
SUCCEEDS(cuCtxPushCurrent_v2)
SUCCEEDS(cuCtxPopCurrent_v2)
SUCCEEDS(cuThreadExchangeStreamCaptureMode)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventQuery)
UNSUPPORTED(cuGetErrorName)
UNSUPPORTED(cuModuleLoadData)
UNSUPPORTED(cuModuleGetFunction)
UNSUPPORTED(cuMemHostRegister_v2)
UNSUPPORTED(cuMemHostGetDevicePointer_v2)
UNSUPPORTED(cuLaunchKernel)
UNSUPPORTED(cuStreamGetCaptureInfo_v2)
UNSUPPORTED(cuGraphAddKernelNode)
UNSUPPORTED(cuGraphAddDependencies)
UNSUPPORTED(cuGraphRemoveDependencies)
UNSUPPORTED(cuGraphGetNodes)
UNSUPPORTED(cuGraphNodeGetType)
UNSUPPORTED(cuGraphGetEdges)
UNSUPPORTED(cuUserObjectCreate)
UNSUPPORTED(cuUserObjectRelease)
UNSUPPORTED(cuGraphRetainUserObject)
