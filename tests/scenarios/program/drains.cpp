// What the drain waits for, and when it gives up.
#include <atomic>

#include "rank.hpp"

namespace {

double seconds(Milliseconds duration) { return std::chrono::duration<double>(duration).count(); }

TeamOptions withTimeoutOff() {
  TeamOptions options;
  options.group.timeout = collwatch::noTimeout;
  return options;
}

}  // namespace

SCENARIO(drain_waits_for_other_group) {
  const Rank me;
  const Stream side;
  const Team other("other", side);
  std::thread([&] {
    me.gpu.makeCurrent();
    me.gpu.spin(side, me.gate);
    other.allReduce(side);
  }).join();
  expectAdvice(collwatch::waitForAllPendingWorks(0ms), collwatchTimeout, {"all_reduce", "other"});

  std::thread opener([&] {
    sleep_for(300ms);
    me.gate.open();
  });
  me.capture("step", [&] {
    expect(me.gate.isOpen(), "the drain to wait for the other group");
    expect(collwatch::stats().pendingWork == 0, "nothing pending after the drain");
  });
  opener.join();
}

// Runs under the action report.
SCENARIO(drain_ends_at_work_deadline) {
  const Rank me;
  me.arm();
  const double start = now();
  me.launchStuck(me.world);
  const collwatch::Capture hook("late");
  expectAdvice(hook.advice(), collwatchStalled, {"all_reduce #2", "world"});
  print("overshoot", now() - start - seconds(me.timeout));
  me.gate.open();
}

SCENARIO(drain_ends_at_own_deadline) {
  const Rank me(withTimeoutOff());
  me.arm();
  me.launchStuck(me.world);
  const double start = now();
  expectAdvice(collwatch::waitForAllPendingWorks(me.pastTimeout), collwatchTimeout, {"all_reduce #2", "world"});
  print("overshoot", now() - start - seconds(me.pastTimeout));
  me.gate.open();
  expectAdvice(collwatch::waitForAllPendingWorks(), collwatchSuccess);
}

SCENARIO(drain_in_slices_ignores_later_work) {
  const Rank me;
  const Gate later;
  uint64_t ticket = 0;
  me.launchStuck(me.world);
  expect(collwatchWaitInSlices(&ticket, 10) == collwatchTimeout, "the first slice to run out");
  me.gpu.spin(me.stream, later);
  me.world.allReduce(me.stream);
  me.gate.open();
  eventually([&] { return collwatchWaitInSlices(&ticket, 10) == collwatchSuccess; }, "the slices to end");
  expectAdvice(collwatch::waitForAllPendingWorks(0ms), collwatchTimeout, {"all_reduce #3"});
  later.open();
}

SCENARIO(drain_beside_busy_threads) {
  const Rank me;
  std::atomic<bool> done{false};
  std::atomic<uint64_t> submitted{0}, registered{0};

  // Each launch outlasts the next submission, so the group is never idle.
  std::thread submitter([&] {
    me.gpu.makeCurrent();
    for (; !done; ++submitted) {
      me.gpu.sleep(me.stream, 100us);
      me.world.allReduce(me.stream);
      if (submitted % 64 == 0) collwatch::waitForAllPendingWorks(5ms);
    }
  });
  std::thread churner([&] {
    me.gpu.makeCurrent();
    const Stream stream;
    for (; !done; ++registered) {
      collwatch::GroupConfig config;
      config.name = "visitor " + std::to_string(registered);
      config.drainHook = [](Milliseconds) { return true; };
      const collwatch::Group group(config);
      const collwatch::Work work(group, stream, operation(collwatchOpBarrier));
      std::this_thread::yield();
    }
  });

  for (int drains = 0; drains < 20 || registered < 200 || submitted < 500; ++drains) {
    const uint64_t before = submitted;
    expectAdvice(collwatch::waitForAllPendingWorks(), collwatchSuccess);
    expect(me.world.group.stats().collectives >= 1 + before, "work from before the drain to have finished");
  }
  done = true;
  submitter.join();
  churner.join();
  expectAdvice(collwatch::waitForAllPendingWorks(), collwatchSuccess);
  expect(me.world.group.stats().collectives == 1 + submitted, "every collective to be counted");
  expect(collwatch::stats().groups == 1, "the visitors to have left");
}

// More streams than the front remembers, so that those of different GPUs take each other's place.
SCENARIO(streams_of_several_gpus) {
  const Rank me;
  expectFinished(1, 2);
  const Gpu gpus[] = {Gpu(0), Gpu(1), Gpu(2)};
  std::vector<Stream> streams;
  for (size_t i = 0; i < 600; ++i) {
    gpus[i % std::size(gpus)].makeCurrent();
    streams.emplace_back();
  }
  me.gpu.makeCurrent();
  for (const Stream& stream : streams) {
    for (int again = 0; again < 2; ++again)
      collwatch::Work(me.world.group, stream, operation(collwatchOpBarrier)).end();
  }
  expectFinished(1 + 2 * streams.size(), 2);
}

// Every bracket is either counted or refused.
SCENARIO(limit_of_work_in_flight) {
  const Rank me;
  expectFinished(1, 2);
  me.gpu.spin(me.stream, me.gate);
  uint64_t accepted = 0;
  const auto refusal = thrownBy([&] {
    for (; accepted <= COLLWATCH_MAX_WORK_IN_FLIGHT; ++accepted) {
      collwatch::Work(me.world.group, me.stream, operation(collwatchOpBarrier)).end();
    }
  });
  expectAdvice(refusal, collwatchLimitExceeded, {"in flight"});
  expect(accepted == COLLWATCH_MAX_WORK_IN_FLIGHT, "the stated limit, not " + std::to_string(accepted));
  me.gate.open();
  expectAdvice(collwatch::waitForAllPendingWorks(), collwatchSuccess);
  me.world.allReduce(me.stream);
  expectFinished(1 + accepted + 1, 2);
}
