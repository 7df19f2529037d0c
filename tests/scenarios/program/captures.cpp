// Captures beside a watchdog.
#include <map>

#include "naive_poller.hpp"
#include "rank.hpp"

namespace {

const int rounds = numberFromEnvironment("SCENARIO_ROUNDS", 1000);

// Long enough for any poller to look at least once.
void thinkWhileCapturing(const Rank& me) {
  me.gpu.add(me.stream, me.scratch, 1);
  sleep_for(1ms);
}

void replayOnce(const Rank& me, const Graph& graph) {
  const GraphExec exec(graph);
  exec.launch(me.stream);
  me.stream.synchronize();
}

// Prints how many captures are lost when each comes straight after an eager collective.
void countLostCaptures(const Rank& me, NaivePoller* poller, const std::function<Graph()>& captureStep) {
  int lost = 0;
  for (int round = 1; round <= rounds; ++round) {
    me.world.allReduce(me.stream);
    if (poller != nullptr) poller->watch(me.stream);
    try {
      const Graph graph = captureStep();
      if (round == rounds) replayOnce(me, graph);
    } catch (const CaptureLost&) {
      ++lost;
    }
  }
  me.expectSum();
  print("lost", lost);
}

Graph captureCollective(const Rank& me, CUstreamCaptureMode mode) {
  const auto step = [&] {
    thinkWhileCapturing(me);
    me.world.allReduce(me.stream);
  };
  return me.capture("step", step, mode);
}

struct Interrupted {};

}  // namespace

SCENARIO(capture_after_warm_up) {
  const std::map<std::string, CUstreamCaptureMode> modes{{"global", CU_STREAM_CAPTURE_MODE_GLOBAL},
                                                         {"thread_local", CU_STREAM_CAPTURE_MODE_THREAD_LOCAL},
                                                         {"relaxed", CU_STREAM_CAPTURE_MODE_RELAXED}};
  const Rank me;
  countLostCaptures(me, nullptr, [&] { return captureCollective(me, modes.at(argument())); });
  expectFinished(1 + rounds + 1, 2);
}

SCENARIO(bracket_in_a_lost_capture) {
  const Rank me;
  check(cuStreamBeginCapture_v2(me.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  expect(cuCtxSynchronize() != CUDA_SUCCESS, "a synchronize to break the capture");
  collwatch::Work(me.world.group, me.stream, operation(collwatchOpAllReduce)).end();
  CUgraph graph = nullptr;
  expect(cuStreamEndCapture(me.stream, &graph) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture to be lost");
}

// The control. It records no collective, since NCCL need not survive losing a capture mid-call.
SCENARIO(capture_beside_naive_poller) {
  const Rank me;
  NaivePoller poller;
  poller.start(me.gpu);
  countLostCaptures(me, &poller, [&] { return capture(me.stream, [&] { thinkWhileCapturing(me); }); });
}

SCENARIO(capture_with_drain_hook) {
  std::optional<NaivePoller> poller(std::in_place);
  TeamOptions options;
  options.group.drainHook = [&](Milliseconds) {
    while (!poller->poll()) std::this_thread::yield();
    return true;
  };
  const Rank me(options);
  poller->start(me.gpu);
  countLostCaptures(me, &*poller, [&] { return captureCollective(me, CU_STREAM_CAPTURE_MODE_GLOBAL); });
  poller.reset();
}

SCENARIO(capture_outlasts_timeout) {
  const Rank me;
  me.arm();
  me.world.allReduce(me.stream);
  const GraphExec slow(me.capture("slow", [&] {
    me.world.allReduce(me.stream);
    sleep_for(me.pastTimeout);
  }));
  hostBarrier("captured");
  slow.launch(me.stream);
  me.expectSum();
  expectFinished(3, 2);
}

SCENARIO(capture_with_work_pending) {
  const Rank me;
  const Stream side;
  me.launchStuck(me.world);
  collwatch::Capture hook("early", 0ms);
  expectAdvice(hook.advice(), collwatchTimeout, {"all_reduce #2", "world"});
  const Graph graph = capture(side, [&] {
    expectAdvice(me.world.allReduce(side), collwatchPendingWork, {"all_reduce #2", "world"});
    expectAdvice(me.world.issue(side, me.world.ring()), collwatchPendingWork, {"all_reduce #2", "world"});
    me.gate.open();
    eventually([&] { return me.world.allReduce(side).ok(); }, "no advice once the work has finished");
  });
  hook.end(graph);
  me.stream.synchronize();
  replayOnce(me, graph);
  me.expectSum();
  eventually([] { return collwatch::stats().replays == 1; }, "the replay to be counted");
}

// The work ends just before the capture, so only a fresh look can tell that it has.
SCENARIO(capture_with_work_just_finished) {
  const Rank me;
  for (int round = 0; round < 100; ++round) {
    me.world.allReduce(me.stream);
    me.stream.synchronize();
    capture(me.stream, [&] { expectAdvice(me.world.allReduce(me.stream), collwatchSuccess); });
  }
}

SCENARIO(concurrent_captures) {
  const Rank me;
  const Stream side;
  const Team other("other", side);
  std::atomic<bool> done{false};
  std::atomic<int> failures{0};

  const auto failOnce = [&](bool byThrowing) {
    const collwatch::Capture hook("doomed");
    const auto body = [&] {
      const collwatch::Work work(other.group, side, operation(collwatchOpAllReduce));
      me.gpu.add(side, other.output, 1);
      if (byThrowing) throw Interrupted();
      cuStreamQuery(side);
    };
    capture(side, body, CU_STREAM_CAPTURE_MODE_RELAXED);
  };
  std::thread failing([&] {
    me.gpu.makeCurrent();
    leaveGlobalCaptureMode();
    for (; !done; ++failures) {
      try {
        failOnce(failures % 2 == 0);
        expect(false, "the doomed capture to fail");
      } catch (const Interrupted&) {
      } catch (const CaptureLost&) {
      }
    }
  });

  for (int round = 0; round < 100 || failures < 100; ++round) {
    me.world.allReduce(me.stream);
    me.capture("kept", [&] {
      me.world.allReduce(me.stream);
      expectAdvice(collwatch::waitForAllPendingWorks(), collwatchSuccess);
      expect(collwatch::stats().openCaptures >= 1, "this capture to count as open");
      thinkWhileCapturing(me);
    });
  }
  done = true;
  failing.join();
  expect(collwatch::stats().openCaptures == 0, "no capture to stay open");
}

// The drain has eager work to poll, on a thread whose own capture is open in global mode.
SCENARIO(drain_inside_own_capture) {
  const Rank me;
  const Stream side;
  me.launchStuck(me.world);
  capture(side, [&] {
    me.gpu.add(side, me.scratch, 1);
    expectAdvice(collwatch::waitForAllPendingWorks(50ms), collwatchTimeout, {"all_reduce"});
    me.gate.open();
    expectAdvice(collwatch::waitForAllPendingWorks(), collwatchSuccess);
  });
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  check(cuThreadExchangeStreamCaptureMode(&mode));
  expect(mode == CU_STREAM_CAPTURE_MODE_GLOBAL, "the caller's capture mode to be restored");
}

SCENARIO(hang_beside_open_capture) {
  const Rank me;
  const Stream side;
  me.arm();
  if (me.id != 0) idleForEver();
  markStuck();
  me.world.allReduce(me.stream);
  std::optional<collwatch::Capture> hook;
  if (throughApi()) hook.emplace("endless", 0ms);
  capture(side, [&] {
    for (CUstreamCaptureStatus status;; sleep_for(10ms)) {
      check(cuStreamIsCapturing(side, &status));
      expect(status == CU_STREAM_CAPTURE_STATUS_ACTIVE, "the capture to stay valid");
    }
  });
}
