#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <string>
#include <thread>

#include "nccl_api.h"

// A step that must work for the checks to mean anything.
#define MUST(call) must(call, #call)

inline void must(int result, const char* call) {
  if (result == 0) return;
  std::cout << "FAILED " << call << " returned " << result << std::endl;
  std::_Exit(1);
}

inline int checks = 0;
inline int failures = 0;

template <class T>
void expect(const std::string& what, const T& actual, const std::common_type_t<T>& expected) {
  ++checks;
  if (actual == expected) return;
  ++failures;
  std::cout << "FAILED " << what << "\n  expected " << expected << "\n  got      " << actual << std::endl;
}

template <class Predicate>
bool eventually(Predicate holds) {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (!holds() && std::chrono::steady_clock::now() < limit) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return holds();
}

// Long enough for something that must not happen to have happened.
inline void settle() { std::this_thread::sleep_for(std::chrono::milliseconds(300)); }
