// `scenario NAME [ARGUMENT]` runs one rank of a scenario. The pytest files beside this folder
// judge what it prints and how it ends; what only the program can see, it checks with expect.
#pragma once

#include <dlfcn.h>

#include <functional>
#include <iostream>
#include <string>
#include <thread>

#include "collwatch.hpp"
#include "sim_control.h"
#include "support/bootstrap.hpp"
#include "support/graph.hpp"

using namespace std::chrono_literals;
using namespace support;
using collwatch::Milliseconds;
using std::this_thread::sleep_for;

bool addScenario(const char* name, void (*body)());

#define SCENARIO(name)                                      \
  static void name();                                       \
  static const bool name##Added = addScenario(#name, name); \
  static void name()

// The scenario's argument, or an empty string.
const std::string& argument();

inline Milliseconds scenarioTimeout() { return Milliseconds(numberFromEnvironment("SCENARIO_TIMEOUT_MS", 2000)); }

// A failed expectation ends the process with code 1.
void expect(bool holds, const std::string& what, const char* file = __builtin_FILE(), int line = __builtin_LINE());

// The advice has this status, and its message holds every word.
void expectAdvice(const collwatch::Advice& advice, collwatchStatus status,
                  std::initializer_list<const char*> words = {}, const char* file = __builtin_FILE(),
                  int line = __builtin_LINE());

// The status and message of the collwatch::Error that `call` throws.
collwatch::Advice thrownBy(const std::function<void()>& call);

// Waits for `holds`, and fails as expect does if it never comes true.
void eventually(const std::function<bool()>& holds, const std::string& what, const char* file = __builtin_FILE(),
                int line = __builtin_LINE());

template <class Value>
void print(const std::string& name, const Value& value) {
  std::cout << name << '=' << std::fixed << value << std::endl;
}

// Seconds on CLOCK_MONOTONIC.
double now();

// Prints when the wait that should be timed out begins.
inline void markStuck() { print("stuck_at", now()); }

[[noreturn]] void idleForEver();

// One of the simulator's controls, which a real driver lacks.
#define SIMULATOR(function) reinterpret_cast<decltype(&function)>(simulatorControl(#function))
void* simulatorControl(const char* name);

// Runs `body` in a forked child, which then calls exit. Returns the status from waitpid.
int inChild(const std::function<void()>& body);

// Keeps collwatch's threads at work with no GPU: it polls, publishes and collects garbage.
void keepWatchdogBusy(Milliseconds duration);

// Blocks in a host call until collwatch ends the process.
[[noreturn]] void hangOnHost();
