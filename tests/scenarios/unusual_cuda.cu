// What only the real driver has: graphs that allocate, edges with data, and a device reset.
#include <cuda_runtime.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <functional>

#include "collwatch.h"

#define EXPECT(condition) \
  if (!(condition)) fail(#condition, __LINE__)
#define OK(call) EXPECT((call) == 0)

static void fail(const char* what, int line) {
  std::fprintf(stderr, "line %d: %s (%s; %s)\n", line, what, cudaGetErrorName(cudaGetLastError()),
               collwatchGetLastError());
  std::exit(1);
}

__global__ void increment(int* value) {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
  atomicAdd(value, 1);
}

static collwatchGroup group;
static int* counter;

static void kernel(cudaStream_t stream, int* value, bool programmatic) {
  cudaLaunchAttribute attribute = {};
  attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attribute.val.programmaticStreamSerializationAllowed = programmatic;
  const cudaLaunchConfig_t config = {1, 1, 0, stream, &attribute, 1};
  OK(cudaLaunchKernelEx(&config, increment, value));
}

static void launch(cudaStream_t stream, bool programmatic = false) {
  const collwatchOp op = {sizeof op, collwatchOpCustom, 0, 0, 0, 0};
  collwatchWork work;
  OK(collwatchWorkBegin(group, stream, &op, 1, &work));
  kernel(stream, counter, programmatic);
  OK(collwatchWorkEnd(work));
}

static uint64_t collectives() {
  collwatchStats stats = {sizeof stats};
  OK(collwatchWaitForAllPendingWorks(COLLWATCH_NO_TIMEOUT));
  OK(collwatchGetStats(group, &stats));
  return stats.collectives;
}

// `body` launches three times. The graph's results and collwatch's count must both say so.
static void replay(const char* name, const std::function<void(cudaStream_t)>& body) {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  collwatchCapture capture;
  OK(cudaStreamCreate(&stream));
  OK(cudaMemset(counter, 0, sizeof *counter));
  const uint64_t before = collectives();
  OK(collwatchCaptureBegin(name, COLLWATCH_NO_TIMEOUT, &capture));
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  body(stream);
  OK(cudaStreamEndCapture(stream, &graph));
  OK(collwatchCaptureEnd(capture, graph));
  OK(cudaGraphInstantiate(&executable, graph));
  OK(cudaGraphDestroy(graph));
  for (int i = 0; i < 10; ++i) OK(cudaGraphLaunch(executable, stream));
  int result;
  OK(cudaMemcpy(&result, counter, sizeof result, cudaMemcpyDeviceToHost));
  EXPECT(result == 30 && collectives() - before == 30);
  std::printf("%s=ok\n", name);
}

static void allocating(cudaStream_t stream) {
  for (int i = 0; i < 3; ++i) {
    void* scratch;
    OK(cudaMallocAsync(&scratch, 1024, stream));
    launch(stream);
    OK(cudaFreeAsync(scratch, stream));
  }
}

static void programmatic(cudaStream_t stream) {
  for (int i = 0; i < 3; ++i) launch(stream, true);
  kernel(stream, counter + 1, true);
}

static void acrossStreams(cudaStream_t stream) {
  cudaStream_t side;
  cudaEvent_t event;
  OK(cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking));
  OK(cudaEventCreate(&event));
  launch(stream);
  OK(cudaEventRecord(event, stream) || cudaStreamWaitEvent(side, event));
  launch(side);
  OK(cudaEventRecord(event, side) || cudaStreamWaitEvent(stream, event));
  launch(stream);
  kernel(stream, counter + 1, false);
}

int main() {
  OK(collwatchInit(nullptr));
  collwatchGroupConfig config = {sizeof config, "unusual", 0, 1};
  OK(collwatchGroupRegister(&config, &group));
  for (int round = 0; round < 2; ++round) {
    OK(cudaMalloc(&counter, 2 * sizeof *counter));
    replay("allocating", allocating);
    replay("programmatic", programmatic);
    replay("across_streams", acrossStreams);
    const uint64_t before = collectives();
    cudaStream_t own;
    OK(cudaStreamCreate(&own));
    for (cudaStream_t stream : {own, own, cudaStream_t{}, cudaStreamLegacy, cudaStreamPerThread}) launch(stream);
    EXPECT(collectives() - before == 5);

    launch(nullptr);  // still pending for collwatch when its context goes
    OK(cudaDeviceSynchronize() || cudaDeviceReset());
    usleep(1500000);
  }
  std::printf("reset=ok\n");
}
