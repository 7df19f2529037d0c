#include <dlfcn.h>

#include "calls.h"

enum { HOST_REGISTER_PORTABLE_MAPPED = 3, USER_OBJECT_NO_DESTRUCTOR_SYNC = 1, USER_OBJECT_MOVE = 1 };

cw_cuda cw_table;

#define FIND(name) (*(void**)& cw_table.name = dlsym(library, #name))
#define NEED(name) \
  if (!FIND(name)) return #name

const char* cw_load_cuda(void) {
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return "";
  NEED(cuGetErrorName);
  NEED(cuCtxGetCurrent);
  NEED(cuCtxGetDevice);
  NEED(cuCtxGetId);
  NEED(cuCtxPushCurrent_v2);
  NEED(cuCtxPopCurrent_v2);
  NEED(cuThreadExchangeStreamCaptureMode);
  NEED(cuStreamGetCtx);
  NEED(cuStreamGetId);
  NEED(cuStreamIsCapturing);
  NEED(cuEventCreate);
  NEED(cuEventRecord);
  NEED(cuEventQuery);
  NEED(cuModuleLoadData);
  NEED(cuModuleGetFunction);
  NEED(cuMemHostRegister_v2);
  NEED(cuMemHostGetDevicePointer_v2);
  NEED(cuLaunchKernel);
  NEED(cuStreamGetCaptureInfo_v2);
  NEED(cuGraphAddKernelNode);
  NEED(cuGraphAddDependencies);
  NEED(cuGraphRemoveDependencies);
  NEED(cuGraphGetNodes);
  NEED(cuGraphNodeGetType);
  NEED(cuGraphGetEdges);
  NEED(cuUserObjectCreate);
  NEED(cuUserObjectRelease);
  NEED(cuGraphRetainUserObject);
  FIND(cuStreamGetCaptureInfo_v3);
  FIND(cuGraphGetEdges_v2);
  FIND(cuDeviceGetPCIBusId);
  FIND(cuDeviceGetAttribute);
  FIND(cuCoredumpSetAttributeGlobal);
  FIND(cuCtxSetFlags);
  FIND(cuStreamCreate);
  FIND(cuDevicePrimaryCtxRetain);
  FIND(cuDevicePrimaryCtxRelease_v2);
  return NULL;
}

cw_bus_id cw_bus_id_of(int device) {
  cw_bus_id id = {{0}};
  if (cw_table.cuDeviceGetPCIBusId) cw_table.cuDeviceGetPCIBusId(id.text, sizeof id.text - 1, device);
  return id;
}

const char* cw_error_name(int result) {
  const char* name = NULL;
  return cw_table.cuGetErrorName(result, &name) == 0 && name ? name : "unknown error";
}

cw_value cw_enter(uintptr_t context, uint64_t id) {
  unsigned long long current_id = 0;
  int result = cw_table.cuCtxGetId((void*)context, &current_id);
  if (result == 0 && current_id != id) result = CW_CONTEXT_IS_DESTROYED;
  if (result == 0) result = cw_table.cuCtxPushCurrent_v2((void*)context);
  if (result != 0) return (cw_value){result, 0};

  int mode = CW_CAPTURE_MODE_RELAXED;
  result = cw_table.cuThreadExchangeStreamCaptureMode(&mode);
  void* popped;
  if (result != 0) cw_table.cuCtxPopCurrent_v2(&popped);
  return (cw_value){result, (uint64_t)mode};
}

void cw_leave(int mode) {
  void* popped;
  cw_table.cuThreadExchangeStreamCaptureMode(&mode);
  cw_table.cuCtxPopCurrent_v2(&popped);
}

int cw_query(uintptr_t event) { return cw_table.cuEventQuery((void*)event); }

cw_value cw_new_event(void) {
  void* event = NULL;
  int result = cw_table.cuEventCreate(&event, CW_EVENT_DISABLE_TIMING);
  return (cw_value){result, (uintptr_t)event};
}

cw_value cw_load_kernel(const char* ptx, const char* name) {
  void *module = NULL, *kernel = NULL;
  int result = cw_table.cuModuleLoadData(&module, ptx);
  if (result == 0) result = cw_table.cuModuleGetFunction(&kernel, module, name);
  return (cw_value){result, (uintptr_t)kernel};
}

cw_value cw_pin(void* memory, size_t length) {
  cw_value pinned = {cw_table.cuMemHostRegister_v2(memory, length, HOST_REGISTER_PORTABLE_MAPPED), 0};
  if (pinned.result == 0) pinned.result = cw_table.cuMemHostGetDevicePointer_v2(&pinned.value, memory, 0);
  return pinned;
}

cw_capture_info cw_capture_of(uintptr_t stream) { return cw_ask_capture(&cw_table, (void*)stream); }

int cw_launch(uintptr_t stream, uintptr_t kernel, uint64_t counter) {
  void* params[] = {&counter};
  return cw_table.cuLaunchKernel((void*)kernel, 1, 1, 1, 1, 1, 1, 0, (void*)stream, params, NULL);
}

cw_value cw_add_node(uintptr_t graph, const uintptr_t* after, size_t n, uintptr_t kernel, uint64_t counter) {
  void *params[] = {&counter}, *node = NULL;
  cw_kernel_node_params launch = {(void*)kernel, {1, 1, 1}, {1, 1, 1}, 0, params, NULL};
  int result = cw_table.cuGraphAddKernelNode(&node, (void*)graph, after, n, &launch);
  return (cw_value){result, (uintptr_t)node};
}

int cw_link(uintptr_t graph, const uintptr_t* from, const uintptr_t* to, size_t n) {
  return cw_table.cuGraphAddDependencies((void*)graph, from, to, n);
}

int cw_unlink(uintptr_t graph, const uintptr_t* from, const uintptr_t* to, size_t n) {
  return cw_table.cuGraphRemoveDependencies((void*)graph, from, to, n);
}

cw_value cw_nodes(uintptr_t graph, uintptr_t* nodes, size_t n) {
  int result = cw_table.cuGraphGetNodes((void*)graph, nodes, &n);
  return (cw_value){result, n};
}

cw_value cw_node_type(uintptr_t node) {
  int type = 0;
  int result = cw_table.cuGraphNodeGetType((void*)node, &type);
  return (cw_value){result, (uint64_t)type};
}

cw_value cw_edges(uintptr_t graph, uintptr_t* from, uintptr_t* to, uint64_t* data, size_t n) {
  int result = cw_table.cuGraphGetEdges_v2 ? cw_table.cuGraphGetEdges_v2((void*)graph, from, to, data, &n)
                                           : cw_table.cuGraphGetEdges((void*)graph, from, to, &n);
  return (cw_value){result, n};
}

static void set_flag(void* flag) { __atomic_store_n((uint64_t*)flag, 1, __ATOMIC_RELEASE); }

int cw_flag_on_death(uintptr_t graph, uint64_t* flag) {
  void* object;
  int result = cw_table.cuUserObjectCreate(&object, flag, set_flag, 1, USER_OBJECT_NO_DESTRUCTOR_SYNC);
  if (result != 0) return result;
  result = cw_table.cuGraphRetainUserObject((void*)graph, object, 1, USER_OBJECT_MOVE);
  if (result != 0) cw_table.cuUserObjectRelease(object, 1);
  return result;
}
