/* One rank runs an all-reduce eagerly, then captures and replays it, all watched from C. */
#include <collwatch.h>
#include <cuda.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) ((call) == 0 ? (void)0 : fail(#call))
#define WATCH(call) ((call) == collwatchSuccess ? (void)0 : fail(collwatchGetLastError()))

enum { count = 1024 };
static CUstream stream;
static ncclComm_t comm;
static collwatchGroup group;
static void *input, *output;

static void fail(const char* what) {
  fprintf(stderr, "failed: %s\n", what);
  exit(1);
}

static void setUpGpu(void) {
  CUcontext context;
  CUdeviceptr memory;
  ncclUniqueId id;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
  CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  CHECK(cuMemAlloc_v2(&memory, 2 * count * sizeof(float)));
  input = (float*)memory;
  output = (float*)memory + count;
  CHECK(ncclGetUniqueId(&id));
  CHECK(ncclCommInitRank(&comm, 1, id, 0));
}

static void allReduce(void) {
  const collwatchOp op = {
      .size = sizeof op, .kind = collwatchOpAllReduce, .count = count, .type = COLLWATCH_NCCL_TYPE(ncclFloat)};
  collwatchWork work;
  WATCH(collwatchWorkBegin(group, stream, &op, 1, &work));
  CHECK(ncclAllReduce(input, output, count, ncclFloat, ncclSum, comm, stream));
  WATCH(collwatchWorkEnd(work));
}

static CUgraphExec captureStep(void) {
  collwatchCapture capture;
  CUgraph graph;
  CUgraphExec exec;
  WATCH(collwatchCaptureBegin("step", COLLWATCH_NO_TIMEOUT, &capture));
  CHECK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  allReduce();
  CHECK(cuStreamEndCapture(stream, &graph));
  WATCH(collwatchCaptureEnd(capture, graph));
  CHECK(cuGraphInstantiateWithFlags(&exec, graph, 0));
  CHECK(cuGraphDestroy(graph));
  return exec;
}

int main(void) {
  setUpGpu();
  const collwatchGroupConfig config = {.size = sizeof config, .name = "world", .rank = 0, .nRanks = 1};
  WATCH(collwatchInit(NULL));
  WATCH(collwatchGroupRegister(&config, &group));

  allReduce();
  CUgraphExec step = captureStep();
  for (int i = 0; i < 10; ++i) CHECK(cuGraphLaunch(step, stream));
  CHECK(cuStreamSynchronize(stream));

  collwatchStats stats = {.size = sizeof stats};
  WATCH(collwatchGetStats(0, &stats));
  printf("watched %llu collectives\n", (unsigned long long)stats.collectives);

  CHECK(cuGraphExecDestroy(step));
  WATCH(collwatchGroupUnregister(group));
  CHECK(ncclCommDestroy(comm));
  WATCH(collwatchShutdown());
  return 0;
}
