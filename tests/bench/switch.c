/* collwatch's NCCL plugin behind a switch, so that watched and bare calls can take turns in
 * one process. Off, NCCL's event mask is 0, and it makes no call into the plugin. */
#include <dlfcn.h>

#include "profiler.h"

/* Protected, or this name would mean the library's. */
__attribute__((visibility("protected"))) profiler_v5 ncclProfiler_v5;

static profiler_v5 plugin;
static int *nccl_mask, events;

static int init(void** context, uint64_t hash, int* mask, const char* name, int nodes, int size, int rank, void* log) {
  nccl_mask = mask;
  return plugin.init(context, hash, &events, name, nodes, size, rank, log);
}

__attribute__((constructor)) static void wrap_plugin(void) {
  plugin = *(const profiler_v5*)dlsym(dlopen("libcollwatch.so.1", RTLD_NOW), "ncclProfiler_v5");
  ncclProfiler_v5 = plugin;
  ncclProfiler_v5.init = init;
}

void benchSwitchPlugin(int on) { __atomic_store_n(nccl_mask, on ? events : 0, __ATOMIC_RELAXED); }
