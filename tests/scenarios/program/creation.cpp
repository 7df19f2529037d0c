// Making communicators, with no call to collwatch but for the counts. The timeout is the settings'.
#include "rank.hpp"

namespace {

constexpr int latecomer = 2;

ncclComm_t split(const Rank& me, int color, const char* name) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.commName = name;
  ncclComm_t child = nullptr;
  check(ncclCommSplit(me.world.comm, color, me.id, &child, &config));
  settle(me.world.comm);
  return child;
}

// The call fails if a peer's end reaches NCCL first; collwatch must still end this rank.
[[noreturn]] void hangInCall(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    print("error", error.what());
  }
  idleForEver();
}

// All-reduces in a new communicator. Then its member `absent` stops, and the others go on.
[[noreturn]] void runThenHang(const Rank& me, ncclComm_t comm, int absent) {
  const auto allReduce = [&] {
    if (comm == nullptr) return;
    check(ncclAllReduce(me.world.input, me.world.output, smallCount, ncclFloat, ncclSum, comm, me.stream));
    settle(comm);
  };
  allReduce();
  me.arm();
  if (me.id == absent) idleForEver();
  hangInCall(allReduce);
}

}  // namespace

// The latecomer has never called NCCL, and so has no watchdog.
SCENARIO(late_for_first_communicator) {
  const Gpu gpu(localDevice());
  hostBarrier("started");
  if (globalRank() == latecomer) idleForEver();
  hangInCall([] { connect("world", globalRank(), worldSize(), argument() != "nonblocking"); });
}

SCENARIO(late_for_second_communicator) {
  TeamOptions options;
  options.blocking = argument() != "nonblocking_split";
  const Rank me(options);
  me.arm();
  if (me.id == latecomer) idleForEver();
  hangInCall([&] { argument() == "init" ? connect("second", me.id, worldSize()) : split(me, me.id % 2, "half"); });
}

// Each rank first makes the pair with its successor.
SCENARIO(ring_of_pairs) {
  const Rank me;
  me.arm();
  hangInCall([&] { connect("pair" + std::to_string(me.id), 0, 2); });
}

// Rank 0 is in neither half, and ranks 1 and 3 are one of them.
SCENARIO(hang_after_split) {
  TeamOptions options;
  options.blocking = argument() != "nonblocking";
  const Rank me(options);
  runThenHang(me, split(me, me.id == 0 ? NCCL_SPLIT_NOCOLOR : me.id % 2, "half"), 3);
}

SCENARIO(hang_after_shrink) {
  const Rank me;
  int excluded = 0;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.commName = "rest";
  ncclComm_t rest = nullptr;
  if (me.id != excluded) check(ncclCommShrink(me.world.comm, &excluded, 1, &rest, &config, 0));
  runThenHang(me, rest, 3);
}

SCENARIO(communicators_come_and_go) {
  const Rank me;
  for (int round = 0; round < 5; ++round) {
    TeamOptions options;
    options.blocking = round % 2 == 0;
    // The split comes first: NCCL 2.21 crashes on one that follows another communicator's non-blocking call.
    const ncclComm_t whole = split(me, 0, "whole");
    const Team visitor("visitor" + std::to_string(round), me.stream, options);
    check(ncclCommDestroy(whole));
  }
  me.arm();
  eventually([] { return collwatch::stats().groups == 1; }, "the visitors to have left");
  sleep_for(me.pastTimeout);
}
