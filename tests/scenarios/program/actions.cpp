// What happens at a deadline, under each action.
#include <atomic>

#include "rank.hpp"

namespace {

void expectFailed(const Team& team, CUstream stream) {
  expectAdvice(thrownBy([&] { team.group.check(); }), collwatchGroupFailed);
  expectAdvice(thrownBy([] { collwatch::check(); }), collwatchGroupFailed);
  expectAdvice(thrownBy([&] { team.allReduce(stream); }), collwatchGroupFailed);
}

collwatchNotice awaitNotice(collwatchNoticeKind kind, uint64_t after = 0) {
  for (;;) {
    const auto notice = collwatch::waitForNotice(after, 30s);
    expect(notice.has_value(), "a notice of kind " + std::to_string(kind));
    if (notice->kind == kind) return *notice;
    after = notice->serial;
  }
}

TeamOptions handingOverComm() {
  TeamOptions options;
  options.handOverComm = true;
  return options;
}

// Rank 0 is stuck behind `launch` until abort frees it; rank 1 never joins.
void expectReleaseByComm(const Rank& me, const std::function<void()>& launch) {
  me.arm();
  if (me.id == 0) {
    markStuck();
    launch();
    me.stream.synchronize();
    print("released", now());
    expectFailed(me.world, me.stream);
    post("released");
  }
  await("released");
}

}  // namespace

SCENARIO(eager_hang) {
  const Rank me;
  me.arm();
  me.world.allReduce(me.stream);
  me.expectSum();
  if (me.id != 0) idleForEver();
  me.hangIn(me.world);
}

// Leaves the timeout to the settings.
SCENARIO(lone_hang) {
  const collwatch::Watchdog watchdog;
  hangOnHost();
}

// The second hook frees nothing until the first has, and the other way round.
SCENARIO(abort_by_hook) {
  std::atomic<int> calls{0};
  const Gate* gate = nullptr;
  TeamOptions options;
  options.group.releaseHook = [&] {
    CUcontext context = nullptr;
    check(cuCtxGetCurrent(&context));
    expect(context != nullptr, "the hook to run in the group's context");
    expectAdvice(thrownBy([] { collwatch::check(); }), collwatchGroupFailed);
    ++calls;
    eventually([&] { return calls == 2; }, "all groups to be released at once");
    gate->open();
  };
  const Rank me(options);
  const Team idle("idle", me.stream, options);
  gate = &me.gate;
  me.arm();
  markStuck();
  me.launchStuck(me.world);
  me.stream.synchronize();
  print("released", now());
  expectFailed(me.world, me.stream);
  expectFailed(idle, me.stream);
  sleep_for(me.timeout);
  expect(calls == 2, "each hook to run once");
}

SCENARIO(abort_by_notice) {
  TeamOptions options;
  options.group.flags = COLLWATCH_GROUP_RELEASE_ON_NOTICE;
  const Rank me(options);
  me.arm();
  markStuck();
  me.launchStuck(me.world);
  expect(awaitNotice(collwatchNoticeRelease).group == me.world.group.handle(), "the notice to name the group");
  me.gate.open();
  me.stream.synchronize();
  print("released", now());
  expectFailed(me.world, me.stream);
}

SCENARIO(abort_by_comm) {
  Rank me(handingOverComm());
  expectReleaseByComm(me, [&] { me.world.allReduce(me.stream); });
  me.world.abandon();
}

SCENARIO(abort_with_live_graph) {
  Rank me(handingOverComm());
  {
    const GraphExec step(me.captureAllReduces("step", 2));
    step.launch(me.stream);
    expectReleaseByComm(me, [&] { step.launch(me.stream); });
  }
  me.world.abandon();
}

SCENARIO(abort_that_frees_nothing) {
  TeamOptions options;
  if (argument() == "blocks") options.group.releaseHook = idleForEver;
  if (argument() == "returns") options.group.releaseHook = [] {};
  if (argument() == "throws") options.group.releaseHook = [] { throw Error("no way out"); };
  const Rank me(options);
  me.arm();
  markStuck();
  me.launchStuck(me.world);
  me.hang();
}

SCENARIO(report_and_go_on) {
  const Rank me;
  me.arm();
  uint64_t seen = 0;
  for (int stall = 0; stall < 2; ++stall) {
    me.gate.close();
    me.launchStuck(me.world);
    seen = awaitNotice(collwatchNoticeWarning, seen).serial;
    seen = awaitNotice(collwatchNoticeFailure, seen).serial;
    expectAdvice(me.world.group.check(), collwatchStalled, {"all_reduce", "world"});
    me.gate.open();
    me.stream.synchronize();
    eventually([&] { return me.world.group.check().ok(); }, "the group to recover");
  }
  expect(collwatch::stats().failures == 2, "both stalls to be counted");
}

SCENARIO(asynchronous_error) {
  TeamOptions options = handingOverComm();
  if (argument() == "nonblocking") options.group.flags = COLLWATCH_GROUP_NONBLOCKING_COMM;
  Rank me(options);
  me.arm();
  me.launchStuck(me.world);
  SIMULATOR(simNcclSetAsyncError)(me.world.comm, ncclRemoteError);
  if (argument() == "check") {
    awaitNotice(collwatchNoticeFailure);
    expectFailed(me.world, me.stream);
  } else {
    sleep_for(3s);
    expectAdvice(me.world.group.check(), collwatchSuccess);
  }
  me.gate.open();
  me.world.abandon();
}
