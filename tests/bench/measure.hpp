// Clocks and samples. A benchmark prints lines of "name sample sample ...", which run.py sums up.
#pragma once

#include <chrono>
#include <functional>
#include <string>

namespace bench {

using Clock = std::chrono::steady_clock;

inline double microseconds(Clock::duration duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}

inline double timed(const std::function<void()>& body) {
  const auto began = Clock::now();
  body();
  return microseconds(Clock::now() - began);
}

// Runs `step` every 10 ms for two seconds, and returns the share of a core that the other threads used meanwhile.
double backgroundPercent(const std::function<void()>& step);

void sample(const std::string& name, double value);
void printSamples();

}  // namespace bench
