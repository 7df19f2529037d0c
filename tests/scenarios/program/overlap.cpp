// Healthy jobs that finish only if no stream waits for another's kernel. Rank 0 leaves one
// kernel waiting for each of the GPU's hardware queues.
#include <deque>

#include "rank.hpp"

namespace {

struct SideTeam {
  explicit SideTeam(int index) : team("side" + std::to_string(index), stream) {}

  const Stream stream;
  const Team team;
};

int queueCount() { return numberFromEnvironment("CUDA_DEVICE_MAX_CONNECTIONS", 8); }

std::deque<SideTeam> oneForEachQueue() {
  std::deque<SideTeam> sides;
  for (int i = 0; i < queueCount(); ++i) sides.emplace_back(i);
  return sides;
}

constexpr int steps = 12;

}  // namespace

SCENARIO(compute_beside_waiting_collectives) {
  const Rank me;
  const auto sides = oneForEachQueue();
  me.gpu.add(me.stream, me.scratch, 1);
  me.stream.synchronize();
  for (int step = 0; step < steps; ++step) {
    const std::string computed = "computed" + std::to_string(step);
    if (me.id == 1) await(computed);
    for (const auto& side : sides) side.team.allReduce(side.stream);
    if (me.id == 0) {
      me.gpu.add(me.stream, me.scratch, 1);
      eventually([&] { return cuStreamQuery(me.stream) == CUDA_SUCCESS; }, "the kernel to run beside the collectives");
      post(computed);
    }
    for (const auto& side : sides) side.stream.synchronize();
  }
  hostBarrier("finished");
}

// Rank 1 answers only once it has had rank 0's message, which is sent after the receives are posted.
SCENARIO(receives_posted_before_the_send) {
  const Rank me;
  const auto sides = oneForEachQueue();
  me.stream.synchronize();
  const auto ask = operation(me.id == 0 ? collwatchOpSend : collwatchOpRecv, 1 - me.id);
  const auto answer = operation(me.id == 0 ? collwatchOpRecv : collwatchOpSend, 1 - me.id);
  for (int step = 0; step < steps; ++step) {
    if (me.id == 1) {
      me.world.issue(me.stream, {ask});
      me.stream.synchronize();
    }
    for (const auto& side : sides) side.team.issue(side.stream, {answer});
    if (me.id == 0) me.world.issue(me.stream, {ask});
    eventually([&] { return cuStreamQuery(me.stream) == CUDA_SUCCESS; }, "the send to pass the receives");
    for (const auto& side : sides) side.stream.synchronize();
  }
  hostBarrier("finished");
}

// Each graph waits in a kernel of its own, as a custom all-reduce does, and then copies its result out.
SCENARIO(compute_beside_waiting_replays) {
  const Rank me;
  const Gate result;
  const std::deque<Stream> streams(queueCount());
  std::deque<GraphExec> graphs;
  while (graphs.size() < streams.size()) {
    graphs.emplace_back(me.capture("side", [&] {
      me.gpu.spin(me.stream, me.gate);
      check(cuMemcpyDtoHAsync_v2(result, reinterpret_cast<CUdeviceptr>(&*me.scratch), sizeof(float), me.stream));
    }));
  }
  me.gpu.add(me.stream, me.scratch, 1);
  me.stream.synchronize();
  for (size_t i = 0; i < graphs.size(); ++i) graphs[i].launch(streams[i]);
  me.gpu.add(me.stream, me.scratch, 1);
  eventually([&] { return cuStreamQuery(me.stream) == CUDA_SUCCESS; }, "the kernel to run beside the replays");
  me.gate.open();
  for (const Stream& stream : streams) stream.synchronize();
  hostBarrier("finished");
}
