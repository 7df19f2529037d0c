// The ways of calling NCCL that collwatch has to follow. With the argument "hang", rank 1 stops
// after the healthy part, and rank 0 makes the same call once more; "replay" does so in a graph.
#include <cstring>

#include "rank.hpp"

namespace {

struct Counts {
  uint64_t collectives, transfers;
};

// For calls that the way in cannot follow.
const bool uncounted = numberFromEnvironment("SCENARIO_UNCOUNTED", 0);

// Runs `step` eagerly, then as a replay, checks the counts, and hangs if the argument says so.
void exercise(const Rank& me, Counts each, const std::function<void()>& step) {
  step();
  me.stream.synchronize();
  collwatch::waitForAllPendingWorks();
  const auto before = collwatch::stats();
  const GraphExec graph(me.capture("step", step));
  me.arm();
  step();
  graph.launch(me.stream, 3);
  step();
  me.stream.synchronize();
  if (!uncounted) expectFinished(before.collectives + 5 * each.collectives, before.transfers + 5 * each.transfers);
  hostBarrier("healthy");
  if (argument().empty()) return;
  if (me.id == 1) idleForEver();
  markStuck();
  argument() == "replay" ? graph.launch(me.stream) : step();
  me.hang();
}

uint64_t checksum(const std::vector<float>& values, uint64_t sum) {
  for (const float value : values) {
    uint32_t bits = 0;
    std::memcpy(&bits, &value, sizeof bits);
    sum = sum * 1000003 + bits;
  }
  return sum;
}

}  // namespace

SCENARIO(grouped_calls) {
  const Rank me;
  const Ops batch{operation(collwatchOpAllReduce), operation(collwatchOpBroadcast, 1), operation(collwatchOpAllGather)};
  exercise(me, {3, 0}, [&] { me.world.issue(me.stream, batch); });
}

SCENARIO(nested_groups) {
  const Rank me;
  const Team other("other", me.stream);
  exercise(me, {2, 2}, [&] {
    check(ncclGroupStart());
    me.world.allReduce(me.stream);
    other.issue(me.stream, other.ring());
    other.allReduce(me.stream);
    check(ncclGroupEnd());
  });
}

// As PyTorch's batch_isend_irecv calls NCCL, which then reports the end of the call too early.
SCENARIO(nested_transfers) {
  const Rank me;
  exercise(me, {0, 4}, [&] {
    check(ncclGroupStart());
    for (const auto kind : {collwatchOpRecv, collwatchOpRecv, collwatchOpSend, collwatchOpSend}) {
      check(ncclGroupStart());
      me.world.enqueue(me.stream, operation(kind, 1 - me.id));
      check(ncclGroupEnd());
    }
    check(ncclGroupEnd());
  });
}

// NCCL reports the first send, and then launches nothing.
SCENARIO(refused_group_call) {
  const Rank me;
  me.arm();
  for (int depth = 1; depth <= 2; ++depth) {
    for (int i = 0; i < depth; ++i) check(ncclGroupStart());
    me.world.enqueue(me.stream, operation(collwatchOpSend, 1 - me.id));
    expect(ncclSend(me.world.input, 1, ncclFloat32, 7, me.world.comm, me.stream) != ncclSuccess, "no peer 7");
    for (int i = 0; i < depth; ++i) ncclGroupEnd();
    sleep_for(me.timeout * 3 / 2);
  }
  hostBarrier("survived");
}

SCENARIO(sends_and_receives) {
  const Rank me;
  exercise(me, {0, 3}, [&] {
    me.world.issue(me.stream, me.world.ring());
    me.world.issue(me.stream, {operation(me.id == 0 ? collwatchOpRecv : collwatchOpSend, 1 - me.id)});
  });
}

SCENARIO(single_calls) {
  const Rank me;
  exercise(me, {2, 0}, [&] {
    me.world.issue(me.stream, {operation(collwatchOpBroadcast, 1)});
    me.world.allReduce(me.stream);
  });
}

// Eager only: a non-blocking communicator launches from a thread of NCCL's.
SCENARIO(nonblocking_communicator) {
  TeamOptions options;
  options.blocking = false;
  const Rank me(options);
  me.arm();
  for (int i = 0; i < 5; ++i) {
    me.world.issue(me.stream, me.world.ring());
    me.world.allReduce(me.stream);
  }
  me.expectSum();
  if (!uncounted) expectFinished(1 + 5, 2 + 10);
  hostBarrier("healthy");
  if (argument().empty()) return;
  if (me.id == 1) idleForEver();
  me.hangIn(me.world);
}

SCENARIO(several_gpus_in_one_process) {
  struct Member {
    explicit Member(int device) : gpu(device) {}
    const Gpu gpu;
    const Stream stream;
    const Buffer data{smallCount};
  };
  constexpr int size = 3;
  const int devices[size] = {1, 2, 3};
  const Member members[size] = {Member(1), Member(2), Member(3)};
  ncclComm_t comms[size];
  check(ncclCommInitAll(comms, size, devices));
  const auto allReduceOn = [&](int count) {
    check(ncclGroupStart());
    for (int i = 0; i < count; ++i) {
      check(
          ncclAllReduce(members[i].data, members[i].data, smallCount, ncclFloat, ncclSum, comms[i], members[i].stream));
    }
    check(ncclGroupEnd());
  };

  for (int round = 0; round < 4; ++round) allReduceOn(size);
  expectFinished(4 * size, 0);
  collwatch::setTimeout(scenarioTimeout());
  markStuck();
  allReduceOn(size - 1);
  idleForEver();
}

// Makes no call to collwatch unless it goes through the API.
SCENARIO(checksum_of_results) {
  const Rank me;
  const Team& world = me.world;
  const auto step = [&] {
    me.gpu.add(me.stream, world.input, 0.1f * (me.id + 1));
    world.allReduce(me.stream);
    me.gpu.add(me.stream, world.output, 0.3f);
    check(cuMemcpyDtoDAsync_v2(reinterpret_cast<CUdeviceptr>(static_cast<float*>(world.input)),
                               reinterpret_cast<CUdeviceptr>(static_cast<float*>(world.output)),
                               smallCount * sizeof(float), me.stream));
    world.issue(me.stream, world.ring());
  };
  const GraphExec graph(me.capture("step", step));
  uint64_t sum = 0;
  for (int round = 0; round < 10; ++round) {
    step();
    graph.launch(me.stream, 2);
    sum = checksum(world.output.read(me.stream), sum);
  }
  print("checksum", sum);
}
