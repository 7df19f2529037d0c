// Forks, exits and restarts of the host process.
#include <sys/wait.h>

#include <atomic>

#include "rank.hpp"
#include "support/footprint.hpp"

namespace {

constexpr int ownExitCode = 7;

// Registered before collwatch starts, so it runs after collwatch's own exit handler.
void callLateInExit() {
  sleep_for(scenarioTimeout() * 3 / 2);
  collwatchWork work = 0;
  collwatchWaitForAllPendingWorks(COLLWATCH_NO_TIMEOUT);
  if (collwatchHostCallBegin(0, "late", &work) == collwatchSuccess) collwatchWorkEnd(work);
  collwatchShutdown();
}

bool hasContext(int device) {
  unsigned flags = 0;
  int active = 0;
  check(cuDevicePrimaryCtxGetState(device, &flags, &active));
  return active != 0;
}

}  // namespace

// Another thread is inside collwatch at every fork, so its locks are often held.
SCENARIO(workers_fork) {
  Rank me;
  std::thread([] { keepWatchdogBusy(1h); }).detach();
  std::optional<collwatch::Phase> phase(std::in_place, "loading", 1h);
  std::optional<collwatch::HostCall> call(std::in_place, "loading");
  for (int worker = 0; worker < 100; ++worker) {
    const int status = inChild([&] {
      expectAdvice(thrownBy([] { collwatch::waitForAllPendingWorks(); }), collwatchForkedChild, {"fork"});
      expectAdvice(thrownBy([] { collwatch::Watchdog again; }), collwatchForkedChild);
      expectAdvice(thrownBy([&] { me.world.allReduce(me.stream); }), collwatchForkedChild);
      expectAdvice(thrownBy([&] { me.world.group.check(); }), collwatchForkedChild);
      call.reset();
      phase.reset();
      me.world.group = {};
      me.watchdog.reset();
    });
    expect(status == 0, "the worker to exit cleanly");
  }
  call.reset();
  phase.reset();
  me.arm();
  markStuck();
  me.launchStuck(me.world);
  me.hang();
}

SCENARIO(launcher_forks_first) {
  expectAdvice(collwatch::waitForAllPendingWorks(), collwatchSuccess);
  const int status = inChild([] {
    const Rank me;
    me.arm();
    me.launchStuck(me.world);
    me.hang();
  });
  expect(WIFEXITED(status) && WEXITSTATUS(status) == COLLWATCH_EXIT_CODE, "collwatch to end the child");
}

SCENARIO(exit_with_work_in_flight) {
  if (argument() == "slowly") std::atexit(callLateInExit);
  const Rank me;
  me.arm();
  // A real driver may wait for running kernels as the process exits.
  argument() == "at_once" ? me.gpu.sleep(me.stream, 300ms) : me.gpu.spin(me.stream, me.gate);
  me.world.issue(me.stream, me.world.ring());
  if (argument() == "after_driver") {
    SIMULATOR(simShutdownDriver)();
    sleep_for(me.pastTimeout);
  }
  if (argument() == "from_thread") {
    std::thread([] { std::exit(ownExitCode); }).detach();
    collwatchWaitForAllPendingWorks(COLLWATCH_NO_TIMEOUT);
    idleForEver();
  }
  std::exit(ownExitCode);
}

SCENARIO(stays_on_its_gpu) {
  std::optional<collwatch::Watchdog> early;
  if (throughApi()) {
    early.emplace();
    collwatch::GroupConfig config;
    config.name = "no GPU yet";
    const collwatch::Group group(config);
  }
  TeamOptions options;
  options.handOverComm = true;
  const Rank me(options);
  const GraphExec step(me.captureAllReduces("step", 2));
  me.arm();
  me.gpu.spin(me.stream, me.gate);
  step.launch(me.stream);
  me.world.allReduce(me.stream);
  eventually([] { return collwatch::stats().warnings > 0; }, "a warning");
  me.gate.open();
  std::thread([] { collwatch::waitForAllPendingWorks(); }).join();
  expect(hasContext(localDevice()) && !hasContext(0), "a context on this rank's GPU alone");
}

SCENARIO(many_restarts) {
  const Gpu gpu;
  const Stream stream;
  const Buffer data(smallCount);
  collwatch::GroupConfig config;
  config.name = "world";
  for (int round = 1; round <= 100; ++round) {
    {
      const collwatch::Watchdog watchdog;
      const collwatch::Group group(config);
      const auto step = [&] {
        const collwatch::Work work(group, stream, operation(collwatchOpAllReduce));
        gpu.add(stream, data, 1);
      };
      step();
      const GraphExec graph(capture(stream, step));
      graph.launch(stream);
      stream.synchronize();
      expectFinished(2, 0);
    }
    if (round % 50 == 0) print("footprint", Footprint::now());
  }
  const collwatch::Watchdog watchdog;
  collwatch::setTimeout(2s);
  hangOnHost();
}
