// Memory faults: the host's and collwatch's.
#include <execinfo.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "rank.hpp"

namespace {

constexpr int exitOfHandler = 42;

void* callerOfCrash;

[[gnu::noinline]] void crash() {
  callerOfCrash = __builtin_return_address(0);
  volatile int* volatile nowhere = nullptr;
  *nowhere = 1;
}

void handleFaults(int flags, void (*handler)(int, siginfo_t*, void*)) {
  struct sigaction action{};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | flags;
  sigaddset(&action.sa_mask, SIGUSR1);
  sigaction(SIGSEGV, &action, nullptr);
}

void exitIfTraced(int, siginfo_t*, void*) {
  void* frames[64];
  void** end = frames + backtrace(frames, std::size(frames));
  _exit(std::find(frames, end, callerOfCrash) != end ? exitOfHandler : 1);
}

bool blocked(int number) {
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  return sigismember(&mask, number) == 1;
}

void unprotect(int, siginfo_t* info, void*) {
  if (!blocked(SIGSEGV) || !blocked(SIGUSR1) || blocked(SIGTERM)) _exit(1);
  mprotect(info->si_addr, 1, PROT_WRITE);
}

void writeToProtectedPage() {
  *static_cast<volatile char*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) = 1;
}

}  // namespace

// A one-shot handler ends the process by faulting again, or by raising the signal.
SCENARIO(host_crashes) {
  if (argument() == "handled") signal(SIGSEGV, [](int) { _exit(exitOfHandler); });
  if (argument() == "traced") handleFaults(0, exitIfTraced);
  if (argument() == "ignored") signal(SIGSEGV, SIG_IGN);
  if (argument() == "returning") handleFaults(SA_RESETHAND, [](int, siginfo_t*, void*) {});
  if (argument() == "raising") handleFaults(SA_RESETHAND | SA_NODEFER, [](int, siginfo_t*, void*) { raise(SIGSEGV); });
  const collwatch::Watchdog watchdog;
  keepWatchdogBusy(10ms);
  if (argument() == "sent") {
    raise(SIGSEGV);
  } else {
    crash();
  }
}

// The test preloads a build that faults, in the place that it names. The host mends faults of its own, as a JVM does.
SCENARIO(survives_panic) {
  handleFaults(0, unprotect);
  const Rank me;
  for (int round = 0; round < 3; ++round) writeToProtectedPage();
  if (argument() == "export") me.arm();
  me.launchStuck(me.world);
  eventually([] { return collwatch::stats().watching == 0; }, "watching to turn off");
  expectAdvice(collwatch::waitForAllPendingWorks(), collwatchSuccess);
  print("off", now());
  await("go");
  me.gate.open();
  me.arm();
  const GraphExec step(me.captureAllReduces("step", 2));
  step.launch(me.stream);
  me.world.allReduce(me.stream);
  me.expectSum();
  expectAdvice(me.world.group.check(), collwatchSuccess);
}
