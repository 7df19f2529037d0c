// The host's signals. No scenario here starts CUDA, so every other thread is collwatch's.
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <map>

#include "scenario.hpp"

namespace {

int signalFromArgument() {
  return std::map<std::string, int>{{"SIGTERM", SIGTERM}, {"SIGCHLD", SIGCHLD}, {"SIGPROF", SIGPROF},
                                    {"SIGURG", SIGURG},   {"SIGPIPE", SIGPIPE}, {"SIGINT", SIGINT}}
      .at(argument());
}

sigset_t changeMask(int how, int number) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, number);
  pthread_sigmask(how, &set, nullptr);
  return set;
}

void handleWithoutAltStack(int number, void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  sigaction(number, &action, nullptr);
}

// Go needs these three to turn its own faults into panics.
bool isFault(int number) { return number == SIGSEGV || number == SIGBUS || number == SIGFPE; }

struct Disposition {
  void (*handler)(int);
  int flags;
  bool blocked;
};

std::map<int, Disposition> dispositions() {
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  std::map<int, Disposition> all;
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action{};
    if (isFault(number) || sigaction(number, nullptr, &action) != 0) continue;
    // SA_ONSTACK is left out: it changes nothing on a thread with no alternate stack.
    const int flags = action.sa_flags & (SA_RESTART | SA_SIGINFO | SA_NODEFER | SA_RESETHAND);
    all[number] = {action.sa_handler, flags, sigismember(&mask, number) == 1};
  }
  return all;
}

std::atomic<int> handledByHost{0}, handledElsewhere{0};

void countSignal(int) { ++(syscall(SYS_gettid) == getpid() ? handledByHost : handledElsewhere); }

}  // namespace

// The host blocks the signal only after collwatch has started its threads.
SCENARIO(waits_for_signal) {
  const collwatch::Watchdog watchdog;
  const int number = signalFromArgument();
  const sigset_t set = changeMask(SIG_BLOCK, number);
  for (int round = 0; round < 20; ++round) {
    kill(getpid(), number);
    keepWatchdogBusy(20ms);
    const timespec noWait{};
    expect(sigtimedwait(&set, nullptr, &noWait) == number, "the signal to wait for the host");
  }
}

// While the host has the signal blocked, only a thread of collwatch could take it.
SCENARIO(handles_signal) {
  const collwatch::Watchdog watchdog;
  const int number = signalFromArgument();
  handleWithoutAltStack(number, countSignal);
  for (int round = 1; round <= 20; ++round) {
    changeMask(SIG_BLOCK, number);
    kill(getpid(), number);
    keepWatchdogBusy(20ms);
    changeMask(SIG_UNBLOCK, number);
    expect(handledElsewhere == 0, "the handler to run on no thread of collwatch");
    expect(handledByHost == round, "the handler to run once for each signal, and never otherwise");
  }
}

// As under a sampling profiler: signals arrive while the host's thread is inside collwatch.
SCENARIO(interrupted_inside_calls) {
  const collwatch::Watchdog watchdog;
  const int number = signalFromArgument();
  handleWithoutAltStack(number, countSignal);
  std::atomic<bool> done{false};
  std::thread sender([&, host = pthread_self()] {
    for (; !done; sleep_for(100us)) pthread_kill(host, number);
  });
  while (handledByHost < 1000) {
    const collwatch::Phase phase("sampled", 1min);
    collwatch::stats();
  }
  done = true;
  sender.join();
}

SCENARIO(dispositions_unchanged) {
  if (argument() == "custom") {
    for (const int number : {SIGPIPE, SIGURG, SIGPROF, SIGTERM}) handleWithoutAltStack(number, countSignal);
    handleWithoutAltStack(SIGHUP, SIG_IGN);
    for (const int number : {SIGURG, SIGCHLD, SIGUSR1}) changeMask(SIG_BLOCK, number);
  }
  const auto before = dispositions();
  const auto expectUnchanged = [&] {
    for (const auto& [number, after] : dispositions()) {
      const Disposition& old = before.at(number);
      expect(after.handler == old.handler && after.flags == old.flags,
             std::string("the same handling of ") + strsignal(number));
      expect(after.blocked == old.blocked, std::string("the same mask for ") + strsignal(number));
    }
  };
  {
    const collwatch::Watchdog watchdog;
    keepWatchdogBusy(100ms);
    expectUnchanged();
  }
  expectUnchanged();
}
