#include "scenario.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

void expect(bool holds, const std::string& what, const char* file, int line) {
  if (holds) return;
  std::cout << file << ':' << line << ": expected " << what << std::endl;
  std::_Exit(1);
}

void expectAdvice(const collwatch::Advice& advice, collwatchStatus status, std::initializer_list<const char*> words,
                  const char* file, int line) {
  const std::string got = std::string(", but got ") + collwatchGetStatusName(advice.status) + ": " + advice.message;
  expect(advice.status == status, collwatchGetStatusName(status) + got, file, line);
  for (const char* word : words) expect(advice.message.find(word) != std::string::npos, word + got, file, line);
}

collwatch::Advice thrownBy(const std::function<void()>& call) {
  try {
    call();
  } catch (const collwatch::Error& error) {
    return {error.status(), error.what()};
  }
  return {};
}

void eventually(const std::function<bool()>& holds, const std::string& what, const char* file, int line) {
  for (const double limit = now() + 30; !holds(); sleep_for(2ms)) expect(now() < limit, what, file, line);
}

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

void idleForEver() {
  for (;;) sleep_for(1h);
}

void* simulatorControl(const char* name) {
  void* control = dlsym(RTLD_DEFAULT, name);
  expect(control != nullptr, std::string("the simulator, for ") + name);
  return control;
}

int inChild(const std::function<void()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    body();
    std::exit(0);
  }
  int status = -1;
  expect(child > 0 && waitpid(child, &status, 0) == child, "a child");
  return status;
}

void keepWatchdogBusy(Milliseconds duration) {
  for (const auto end = std::chrono::steady_clock::now() + duration; std::chrono::steady_clock::now() < end;) {
    const collwatch::HostCall call("busy");
    collwatch::stats();
    sleep_for(100us);
  }
}

void hangOnHost() {
  markStuck();
  const collwatch::HostCall call("rendezvous");
  idleForEver();
}
