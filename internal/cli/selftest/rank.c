/* The self-test's child processes: a probe, and the ranks of a small NCCL program.
 *
 * They are this same executable, but run from a constructor and exit before its Go
 * runtime starts. So they are plain C programs, which can load collwatch's own runtime.
 * Each reports to the parent in lines of "word text" on descriptor 3.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PARENT = 3, PEER = 4 };
enum { NON_BLOCKING_STREAM = 1, GLOBAL_CAPTURE = 0, NCCL_INT32 = 2, NCCL_SUM = 0, NO_TIMEOUT = -1 };
enum { COUNT = 1024, HEALTHY_ROUNDS = 3 };

typedef struct {
  char bytes[128];
} unique_id;

static void *cuda, *nccl;

static _Noreturn void fail(const char* what, const char* why) {
  dprintf(PARENT, "error %s: %s\n", what, why);
  _exit(1);
}

static void* load(const char* name) {
  void* library = dlopen(name, RTLD_NOW);
  if (library == NULL) fail("it cannot be loaded", dlerror());
  return library;
}

static void* find(void* library, const char* name) {
  void* function = dlsym(library, name);
  if (function == NULL) fail(name, "the library has no such function");
  return function;
}

#define CALL(library, name, parameters, ...) ((int(*) parameters)find(library, #name))(__VA_ARGS__)
#define CUDA(name, ...) check_cuda(#name, CALL(cuda, name, __VA_ARGS__))
#define NCCL(name, ...) check_nccl(#name, CALL(nccl, name, __VA_ARGS__))

static void check_cuda(const char* call, int result) {
  if (result == 0) return;
  const char* name = NULL;
  CALL(cuda, cuGetErrorName, (int, const char**), result, &name);
  fail(call, name != NULL ? name : "unknown error");
}

static void check_nccl(const char* call, int result) {
  if (result != 0) fail(call, ((const char* (*)(int))find(nccl, "ncclGetErrorString"))(result));
}

static void start_driver(void) {
  cuda = load("libcuda.so.1");
  CUDA(cuInit, (unsigned), 0);
}

static void probe_devices(void) {
  int count, device;
  char name[256];
  start_driver();
  CUDA(cuDeviceGetCount, (int*), &count);
  for (int ordinal = 0; ordinal < count; ordinal++) {
    CUDA(cuDeviceGet, (int*, int), &device, ordinal);
    CUDA(cuDeviceGetName, (char*, int, int), name, sizeof name, device);
    dprintf(PARENT, "device %s\n", name);
  }
}

static void probe_nccl(const char* path) {
  int version;
  struct link_map* loaded;
  nccl = load(path);
  NCCL(ncclGetVersion, (int*), &version);
  if (dlinfo(nccl, RTLD_DI_LINKMAP, &loaded) != 0) fail("dlinfo", dlerror());
  dprintf(PARENT, "version %d\npath %s\n", version, loaded->l_name);
}

static void exchange(void* mine, void* theirs, ssize_t bytes) {
  if (send(PEER, mine, bytes, MSG_NOSIGNAL) != bytes || recv(PEER, theirs, bytes, MSG_WAITALL) != bytes) {
    fail("the other rank", "it has ended");
  }
}

/* Keeps a slow start of one rank from looking like a hang on the other. */
static void meet(void) {
  char mine = 0, theirs;
  exchange(&mine, &theirs, 1);
}

typedef struct {
  void *comm, *stream, *exec; /* with no exec, calls are eager */
  void *input, *output;
} job;

static job join(int rank, int ordinal) {
  job j = {0};
  int device;
  void* context;
  CUDA(cuDeviceGet, (int*, int), &device, ordinal);
  CUDA(cuDevicePrimaryCtxRetain, (void**, int), &context, device);
  CUDA(cuCtxSetCurrent, (void*), context);
  CUDA(cuStreamCreate, (void**, unsigned), &j.stream, NON_BLOCKING_STREAM);
  CUDA(cuMemAlloc_v2, (void**, size_t), &j.input, COUNT * sizeof(int));
  CUDA(cuMemAlloc_v2, (void**, size_t), &j.output, COUNT * sizeof(int));
  CUDA(cuMemsetD32Async, (void*, unsigned, size_t, void*), j.input, rank + 1, COUNT, j.stream);

  unique_id ids[2] = {0};
  if (rank == 0) NCCL(ncclGetUniqueId, (unique_id*), &ids[0]);
  exchange(&ids[rank], &ids[1 - rank], sizeof ids[0]);

  /* Making a communicator can take longer than the short timeout. */
  uint64_t phase;
  void* collwatch = load(getenv("COLLWATCH_LIBRARY"));
  CALL(collwatch, collwatchPhaseBegin, (const char*, int64_t, uint64_t*), "connecting", NO_TIMEOUT, &phase);
  NCCL(ncclCommInitRank, (void**, int, unique_id, int), &j.comm, 2, ids[0], rank);
  CALL(collwatch, collwatchPhaseEnd, (uint64_t), phase);
  return j;
}

static void all_reduce(const job* j) {
  if (j->exec != NULL) {
    CUDA(cuGraphLaunch, (void*, void*), j->exec, j->stream);
  } else {
    NCCL(ncclAllReduce, (const void*, void*, size_t, int, int, void*, void*), j->input, j->output,
         COUNT, NCCL_INT32, NCCL_SUM, j->comm, j->stream);
  }
}

static void run_healthy_rounds(const job* j) {
  for (int round = 0; round < HEALTHY_ROUNDS; round++) {
    int sums[COUNT];
    meet();
    CUDA(cuMemsetD32Async, (void*, unsigned, size_t, void*), j->output, 0, COUNT, j->stream);
    all_reduce(j);
    CUDA(cuStreamSynchronize, (void*), j->stream);
    CUDA(cuMemcpyDtoH_v2, (void*, void*, size_t), sums, j->output, sizeof sums);
    for (int i = 0; i < COUNT; i++) {
      if (sums[i] != 1 + 2) fail("ncclAllReduce", "its sum is wrong");
    }
  }
}

static void capture(job* j) {
  void* graph;
  meet();
  CUDA(cuStreamBeginCapture_v2, (void*, int), j->stream, GLOBAL_CAPTURE);
  all_reduce(j);
  CUDA(cuStreamEndCapture, (void*, void**), j->stream, &graph);
  CUDA(cuGraphInstantiateWithFlags, (void**, void*, unsigned long long), &j->exec, graph, 0);
}

/* After some healthy rounds, rank 1 skips one. Neither rank ends by itself. */
static void run_rank(const char* path, const char* hang, int rank, int ordinal) {
  start_driver();
  nccl = load(path);
  job j = join(rank, ordinal);
  run_healthy_rounds(&j);
  if (strcmp(hang, "replay") == 0) {
    capture(&j);
    run_healthy_rounds(&j);
  }
  meet();
  if (rank == 0) {
    dprintf(PARENT, "planted\n");
    all_reduce(&j);
    CUDA(cuStreamSynchronize, (void*), j.stream);
    fail("the planted hang", "it finished");
  }
  for (;;) pause();
}

__attribute__((constructor)) static void run_as_child(int argc, char** argv) {
  if (argc < 3 || strcmp(argv[1], "collwatch-selftest") != 0) return;
  argc--, argv++;
  if (argc == 2 && strcmp(argv[1], "devices") == 0) {
    probe_devices();
  } else if (argc == 3 && strcmp(argv[1], "nccl") == 0) {
    probe_nccl(argv[2]);
  } else if (argc == 6 && strcmp(argv[1], "rank") == 0) {
    run_rank(argv[2], argv[3], atoi(argv[4]), atoi(argv[5]));
  } else {
    return;
  }
  _exit(0);
}
