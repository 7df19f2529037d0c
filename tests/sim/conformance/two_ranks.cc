// Results of collectives, and the two ways to release a hung replay.
#include <atomic>

#include "conformance/gpu.h"
#include "conformance/suites.h"

namespace {

// Larger than any buffer between two ranks of the simulator.
constexpr size_t kCount = 100'000;

// Both ranks capture an all-reduce and replay it; then rank 0 replays alone.
struct HungReplay {
  HungReplay(ncclComm_t comm, int rank) : input(kCount, rank + 1) {
    const auto allReduce = [&] {
      MUST(ncclAllReduce(input.data(), output.data(), kCount, ncclFloat, ncclSum, comm, stream));
    };
    allReduce();
    graph = captured(stream, allReduce);
    exec = instantiate(graph);
    MUST(cuGraphLaunch(exec, stream));
    MUST(cuStreamSynchronize(stream));
    expect("a replayed sum", output.at(0), 3);
    if (rank != 0) return;
    MUST(cuMemsetD32Async(output.address, 0, kCount, stream));
    MUST(cuGraphLaunch(exec, stream));
    settle();
    expect("a replay with no peer hangs", cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
  }

  CUstream stream = newStream();
  Floats input, output{kCount};
  CUgraph graph;
  CUgraphExec exec;
};

}  // namespace

void checkCollectives(ncclComm_t comm, int rank) {
  const CUstream stream = newStream();
  const Floats input(2 * kCount, rank + 1), output(2 * kCount);
  float *in = input.data(), *out = output.data();
  const auto expectHalves = [&](const std::string& name, float first, float second) {
    MUST(cuStreamSynchronize(stream));
    expect(name + ": first half", output.at(kCount - 1), first);
    expect(name + ": second half", output.at(2 * kCount - 1), second);
    MUST(cuMemsetD32Async(output.address, 0, output.count, stream));
  };
  MUST(ncclAllReduce(in, out, 2 * kCount, ncclFloat, ncclSum, comm, stream));
  expectHalves("all-reduce", 3, 3);
  MUST(ncclAllGather(in, out, kCount, ncclFloat, comm, stream));
  expectHalves("all-gather", 1, 2);
  MUST(ncclReduceScatter(in, out, kCount, ncclFloat, ncclMax, comm, stream));
  expectHalves("reduce-scatter", 2, 0);
  MUST(ncclBroadcast(in, out, kCount, ncclFloat, 1, comm, stream));
  expectHalves("broadcast", 2, 0);
  MUST(ncclReduce(in, out, kCount, ncclFloat, ncclSum, 1, comm, stream));
  expectHalves("reduce", rank == 1 ? 3 : 0, 0);
  MUST(ncclAlltoAll(in, out, kCount, ncclFloat, comm, stream));
  expectHalves("all-to-all", 1, 2);
  MUST(rank == 0 ? ncclSend(in, kCount, ncclFloat, 1, comm, stream)
                 : ncclRecv(out, kCount, ncclFloat, 0, comm, stream));
  expectHalves("send and receive", rank == 1 ? 1 : 0, 0);
}

void checkRevoke(ncclComm_t comm, int rank) {
  const HungReplay replay(comm, rank);
  if (rank != 0) return;
  expect("revoke returns", ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT), ncclSuccess);
  expect("the replay ends with no error", cuStreamSynchronize(replay.stream), CUDA_SUCCESS);
  bool allRight = true;
  for (size_t i = 0; i < kCount; i += kCount / 100) allRight &= replay.output.at(i) == 3;
  expect("but its result is wrong", allRight, false);
}

void checkAbort(ncclComm_t comm, int rank) {
  const HungReplay replay(comm, rank);
  if (rank != 0) return;
  std::atomic<bool> returned{false};
  std::thread aborter([&] {
    useGpu();
    MUST(ncclCommAbort(comm));
    returned = true;
  });
  expect("abort releases the replay", cuStreamSynchronize(replay.stream), CUDA_SUCCESS);
  settle();
  settle();
  settle();
  expect("and blocks while the graph lives", returned.load(), false);
  MUST(cuGraphExecDestroy(replay.exec));
  MUST(cuGraphDestroy(replay.graph));
  aborter.join();
}
