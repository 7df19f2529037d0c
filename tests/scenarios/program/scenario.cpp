#include "scenario.hpp"

#include <cstdlib>
#include <map>

namespace {

std::map<std::string, void (*)()>& scenarios() {
  static std::map<std::string, void (*)()> all;
  return all;
}

std::string theArgument;

}  // namespace

bool addScenario(const char* name, void (*body)()) { return scenarios().emplace(name, body).second; }

const std::string& argument() { return theArgument; }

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

// Exceptions are left uncaught: that prints them, and runs no teardown that could block.
int main(int argc, char** argv) {
  const auto found = scenarios().find(argc > 1 ? argv[1] : "");
  if (found == scenarios().end()) {
    std::cerr << "usage: scenario NAME [ARGUMENT], with one of these names:\n";
    for (const auto& [name, body] : scenarios()) std::cerr << "  " << name << '\n';
    return 2;
  }
  if (argc > 2) theArgument = argv[2];
  found->second();
  return 0;
}
