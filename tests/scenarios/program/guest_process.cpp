// The host's streams, environment and limits, and other libraries in it.
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>

#include "scenario.hpp"
#include "support/footprint.hpp"

namespace {

rlimit limitOf(int resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  return limit;
}

void setSoftLimit(int resource, rlim_t soft) {
  const rlimit limit{soft, limitOf(resource).rlim_max};
  expect(setrlimit(resource, &limit) == 0, "to set a limit");
}

void* openLibrary(int flags = 0) {
  void* library = dlopen(std::getenv("SCENARIO_LIBRARY"), RTLD_NOW | flags);
  expect(library != nullptr, library != nullptr ? "" : dlerror());
  return library;
}

}  // namespace

#define SYMBOL(library, function) reinterpret_cast<decltype(&function)>(dlsym(library, #function))

// Runs under the action report, so collwatch has lines to write.
SCENARIO(stderr_is_gone) {
  int ends[2];
  expect(pipe(ends) == 0, "a pipe");
  signal(SIGPIPE, SIG_DFL);
  const collwatch::Watchdog watchdog;
  close(ends[0]);
  argument() == "closed" ? close(STDERR_FILENO) : dup2(ends[1], STDERR_FILENO);
  collwatch::setTimeout(200ms);
  const collwatch::HostCall call("slow");
  eventually([] { return collwatch::stats().failures > 0; }, "a timeout");
  keepWatchdogBusy(200ms);
}

// The Go runtime has long since copied the environment when the timeout is set.
SCENARIO(setenv_after_start) {
  collwatch::Watchdog();
  setenv("COLLWATCH_TIMEOUT", "1s", 1);
  setenv("COLLWATCH_RANK", "5", 1);
  setenv("COLLWATCH_WORLD_SIZE", "8", 1);
  collwatch::Config overridden;
  overridden.timeout = 1h;
  const collwatch::Watchdog watchdog(overridden);
  hangOnHost();
}

SCENARIO(open_file_limit) {
  setSoftLimit(RLIMIT_NOFILE, 200);
  const collwatch::Watchdog watchdog;
  keepWatchdogBusy(50ms);
  print("limit", limitOf(RLIMIT_NOFILE).rlim_cur);
}

// The argument is the address space left to the process, in MiB.
SCENARIO(address_space_limit) {
  setSoftLimit(RLIMIT_AS, (processStatus("VmSize") + 1024 * std::stol(argument())) * 1024);
  const auto refusal = thrownBy([] {
    const collwatch::Watchdog watchdog;
    keepWatchdogBusy(200ms);
  });
  if (!refusal.ok()) expectAdvice(refusal, collwatchUnavailable, {"ulimit -v"});
  print("started", refusal.ok());
}

SCENARIO(opens_no_socket) {
  const collwatch::Watchdog watchdog;
  keepWatchdogBusy(200ms);
  for (const auto& descriptor : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code closedMeanwhile;
    expect(!descriptor.is_socket(closedMeanwhile), "no socket");
  }
}

SCENARIO(second_go_library) {
  std::optional<collwatch::Watchdog> watchdog;
  if (argument() == "collwatch_first") watchdog.emplace();
  const auto neighbourWork = reinterpret_cast<int (*)()>(dlsym(openLibrary(RTLD_GLOBAL), "neighbourWork"));
  if (!watchdog) watchdog.emplace();
  for (int round = 0; round < 20; ++round) {
    expect(neighbourWork() == 1, "the neighbour to recover from its own fault");
    keepWatchdogBusy(10ms);
  }
  collwatch::setTimeout(2s);
  hangOnHost();
}

// Whichever copy starts first, both must show one registry.
SCENARIO(two_copies) {
  void* copy = openLibrary();
  expect(SYMBOL(copy, collwatchInit) != &collwatchInit, "a second copy");
  std::optional<collwatch::Watchdog> watchdog;
  if (argument() == "linked_first") watchdog.emplace();
  expect(SYMBOL(copy, collwatchInit)(nullptr) == collwatchSuccess, "the copy to start");
  if (!watchdog) watchdog.emplace();

  int drains = 0;
  collwatchGroupConfig config{};
  config.size = sizeof config;
  config.name = "through the copy";
  config.nRanks = 1;
  config.user = &drains;
  config.drainHook = [](void* count, int64_t) { return ++*static_cast<int*>(count), 0; };
  collwatchGroup group = 0;
  expect(SYMBOL(copy, collwatchGroupRegister)(&config, &group) == collwatchSuccess, "the copy to register");
  expectAdvice(collwatch::waitForAllPendingWorks(), collwatchSuccess);
  expect(drains == 1 && collwatchGroupUnregister(group) == collwatchSuccess, "one registry");
  expect(SYMBOL(copy, collwatchGroupCheck)(group) == collwatchInvalidHandle, "the copy to see the group leave");
  expect(*SYMBOL(copy, collwatchGetLastError)() != '\0', "the copy to describe its error");

  expect(SYMBOL(copy, collwatchShutdown)() == collwatchSuccess, "the copy to shut down");
  dlclose(copy);
  collwatch::setTimeout(2s);
  hangOnHost();
}
