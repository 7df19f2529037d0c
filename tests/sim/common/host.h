// What both simulated libraries need from the process around them.
#pragma once

#include <pthread.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <utility>

namespace sim {

// Ends a program that would crash or misbehave on the real libraries.
[[noreturn]] inline void fatal(const char* what, const char* detail = "") {
  std::fprintf(stderr, "simulator: %s%s\n", what, detail);
  std::abort();
}

inline long numberSetting(const char* name, long fallback) {
  const char* text = std::getenv(name);
  if (text == nullptr || *text == '\0') return fallback;
  char* end = nullptr;
  const long value = std::strtol(text, &end, 10);
  if (*end != '\0' || value < 0) fatal(name, " must be a whole number");
  return value;
}

// The host's signals must never land on a thread of the simulator.
template <class Body>
std::thread quietThread(Body body) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread thread(std::move(body));
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

// A process-wide T that is never destroyed, since threads run on during exit.
template <class T>
T& immortal() {
  static T* const instance = new T;
  return *instance;
}

}  // namespace sim
