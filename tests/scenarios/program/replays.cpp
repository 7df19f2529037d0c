// Work inside graph replays.
#include <algorithm>
#include <random>

#include "rank.hpp"
#include "support/footprint.hpp"

// Rank 1 stops after nine replays. Rank 0 launches as many as the argument says.
SCENARIO(skipped_replay) {
  const Rank me;
  const GraphExec decode(me.captureAllReduces("decode", 3));
  decode.launch(me.stream);
  me.arm();
  const int replays = me.id == 0 ? std::stoi(argument()) : 9;
  if (replays == 10) {
    decode.launch(me.stream, 8);
    me.stream.synchronize();
    markStuck();
    decode.launch(me.stream);
    me.hang();
  }
  // A long queue can block the launching thread, so the time is taken beside it.
  const Event ninth;
  decode.launch(me.stream, 8);
  ninth.record(me.stream);
  std::thread([&] {
    me.gpu.makeCurrent();
    check(cuEventSynchronize(ninth));
    markStuck();
  }).detach();
  decode.launch(me.stream, replays - 9);
  idleForEver();
}

SCENARIO(back_to_back_replays) {
  constexpr int replays = 50;
  const Rank me;
  const GraphExec step(me.capture("step", [&] {
    me.world.allReduce(me.stream);
    me.gpu.sleep(me.stream, me.timeout * 10 / replays);
    me.world.allReduce(me.stream);
  }));
  me.arm();
  step.launch(me.stream, replays);
  me.expectSum();
  expectFinished(1 + 2 * replays, 2);
}

// With the argument "then_hang", the eager rank stops, and the counts must still agree.
SCENARIO(replay_against_eager) {
  constexpr int replays = 20, length = 3;
  const Rank me;
  std::optional<GraphExec> step;
  if (me.id == 0) step.emplace(me.captureAllReduces("step", length));
  me.arm();
  if (step) step->launch(me.stream, replays);
  for (int i = 0; !step && i < replays * length; ++i) me.world.allReduce(me.stream);
  me.expectSum();
  expectFinished(1 + replays * length, 2);
  if (argument() != "then_hang") return;
  if (me.id == 0) me.hangIn(me.world);
  idleForEver();
}

SCENARIO(custom_all_reduce_spins) {
  const Rank me;
  const GraphExec custom(me.capture("custom", [&] { me.gpu.spin(me.stream, me.gate); }));
  me.gate.open();
  custom.launch(me.stream, 2);
  me.arm();
  me.gate.close();
  markStuck();
  custom.launch(me.stream);
  me.hang();
}

// One round of many_graphs. Returns the collectives that it ran.
static uint64_t churnGraphs(const Rank& me, int count, std::mt19937& random) {
  std::vector<std::pair<GraphExec, int>> graphs;
  for (int i = 0; i < count; ++i) {
    const int length = 1 + i % 2;
    const Graph graph = me.captureAllReduces("bucket", length);
    graphs.emplace_back(i % 5 == 1 ? GraphExec(graph.clone()) : GraphExec(graph), length);
    if (i % 5 == 2) graphs.back().first.update(me.captureAllReduces("updated", length));
  }
  std::shuffle(graphs.begin(), graphs.end(), random);
  uint64_t collectives = 0;
  for (const auto& [exec, length] : graphs) {
    const int times = random() % 3;
    exec.launch(me.stream, times);
    collectives += times * length;
  }
  me.expectSum();
  return collectives;
}

SCENARIO(many_graphs) {
  const Rank me;
  std::mt19937 random(1);
  uint64_t collectives = 1;
  for (int round = 0; round < numberFromEnvironment("SCENARIO_ROUNDS", 4); ++round) {
    collectives += churnGraphs(me, std::stoi(argument()), random);
    expectFinished(collectives, 2);
    eventually([] { return collwatch::stats().graphs == 0; }, "destroyed graphs to be forgotten");
    eventually([] { return simulatorCount("user_objects") == 0; }, "every user object to be freed");
    print("pinned", Footprint::now().pinned);
  }
}

SCENARIO(parallel_branches) {
  const Rank me;
  const Stream branch;
  const Team first("first", me.stream), second("second", me.stream);
  const GraphExec forked(me.capture("forked", [&] {
    branch.waitFor(me.stream);
    first.allReduce(branch);
    second.allReduce(me.stream);
    me.stream.waitFor(branch);
  }));
  forked.launch(me.stream);
  me.arm();
  markStuck();
  if (me.id == 0) forked.launch(me.stream);
  if (me.id == 1) second.allReduce(me.stream);
  idleForEver();
}

SCENARIO(compute_stuck_in_replay) {
  const Rank me;
  const GraphExec decode(me.capture("decode", [&] {
    me.world.allReduce(me.stream);
    me.gpu.spin(me.stream, me.gate);
    me.world.allReduce(me.stream);
    me.world.allReduce(me.stream);
  }));
  me.gate.open();
  decode.launch(me.stream, 3);
  me.arm();
  if (me.id == 1) me.gate.close();
  markStuck();
  decode.launch(me.stream);
  me.hang();
}
