#include "measure.hpp"

#include <time.h>

#include <iostream>
#include <map>
#include <thread>
#include <vector>

namespace bench {

static std::map<std::string, std::vector<double>> samples;

void sample(const std::string& name, double value) { samples[name].push_back(value); }

void printSamples() {
  std::cout.precision(9);
  for (const auto& [name, values] : samples) {
    std::cout << name;
    for (double value : values) std::cout << ' ' << value;
    std::cout << '\n';
  }
}

static double cpuSeconds(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

double backgroundPercent(const std::function<void()>& step) {
  const auto others = [] { return cpuSeconds(CLOCK_PROCESS_CPUTIME_ID) - cpuSeconds(CLOCK_THREAD_CPUTIME_ID); };
  const double before = others();
  const double wall = timed([&] {
    const auto began = Clock::now();
    for (int i = 1; i <= 200; ++i) {
      step();
      std::this_thread::sleep_until(began + i * std::chrono::milliseconds(10));
    }
  });
  return (others() - before) * 1e8 / wall;
}

}  // namespace bench
