// Every rank runs an all-reduce eagerly, then captures and replays it, all watched from C++.
// One rank needs no setting. Give several RANK, LOCAL_RANK, WORLD_SIZE and an empty RENDEZVOUS_DIR.
#include <cuda.h>
#include <nccl.h>

#include <collwatch.hpp>
#include <fstream>
#include <iostream>
#include <thread>
#include <vector>

using namespace std::chrono_literals;

#define CHECK(call) ((call) == 0 ? void() : throw std::runtime_error(#call " failed"))

static std::string variable(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value ? value : fallback;
}

static CUstream setUpGpu(int device) {
  CUcontext context;
  CUstream stream;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, device));
  CHECK(cuCtxSetCurrent(context));
  CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

// Rank 0 leaves NCCL's id in a file for the others.
static ncclUniqueId shareId(int rank, int size) {
  const std::string path = variable("RENDEZVOUS_DIR", ".") + "/nccl-id";
  ncclUniqueId id;
  if (rank != 0) {
    while (!std::ifstream(path).read(id.internal, sizeof id)) std::this_thread::sleep_for(10ms);
    return id;
  }
  CHECK(ncclGetUniqueId(&id));
  if (size > 1) std::ofstream(path).write(id.internal, sizeof id);
  return id;
}

static ncclComm_t createCommunicator(int rank, int size) {
  ncclComm_t comm;
  const collwatch::HostCall call("ncclCommInitRank");
  CHECK(ncclCommInitRank(&comm, size, shareId(rank, size), rank));
  return comm;
}

static CUgraphExec captureStep(CUstream stream, const std::function<void()>& step) {
  CUgraph graph;
  CUgraphExec exec;
  const collwatch::Phase phase("compiling", 10min);
  collwatch::Capture capture("step");
  CHECK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  step();
  CHECK(cuStreamEndCapture(stream, &graph));
  capture.end(graph);
  if (!capture.advice().ok()) std::cerr << capture.advice().message << '\n';
  CHECK(cuGraphInstantiateWithFlags(&exec, graph, 0));
  CHECK(cuGraphDestroy(graph));
  return exec;
}

int main() {
  const int rank = std::stoi(variable("RANK", "0")), size = std::stoi(variable("WORLD_SIZE", "1"));
  const CUstream stream = setUpGpu(std::stoi(variable("LOCAL_RANK", "0")));
  constexpr size_t count = 1024, bytes = count * sizeof(float);
  CUdeviceptr memory;
  CHECK(cuMemAlloc_v2(&memory, 2 * bytes));
  CHECK(cuMemcpyHtoD_v2(memory, std::vector<float>(count, 1).data(), bytes));
  CHECK(cuCtxSynchronize());
  float *input = reinterpret_cast<float*>(memory), *output = input + count;

  const collwatch::Watchdog watchdog;
  ncclComm_t comm = createCommunicator(rank, size);
  collwatch::GroupConfig config;
  config.name = "world";
  config.rank = rank;
  config.nRanks = size;
  config.comm = comm;
  collwatch::Group world(config);

  const auto allReduce = [&] {
    const collwatch::Work work(world, stream, collwatch::op(collwatchOpAllReduce, count));
    CHECK(ncclAllReduce(input, output, count, ncclFloat, ncclSum, comm, stream));
  };
  allReduce();
  const CUgraphExec step = captureStep(stream, allReduce);
  for (int i = 0; i < 10; ++i) CHECK(cuGraphLaunch(step, stream));
  CHECK(cuStreamSynchronize(stream));
  world.check();

  float sum;
  CHECK(cuMemcpyDtoH_v2(&sum, memory + bytes, sizeof sum));
  std::cout << "the sum is " << sum << '\n';

  CHECK(cuGraphExecDestroy(step));
  if (world.unregister().ok()) ncclCommDestroy(comm);
}
