#include <iostream>

#include "bench.hpp"

int main(int argc, char** argv) {
  using namespace bench;
  const std::map<std::string, void (*)(const support::Gpu&)> benchmarks = {
      {"drain", drain},
      {"depth", depth},
      {"footprint", footprint},
      {"idle-graphs", idleGraphs},
      {"eager-hang", eagerHang},
      {"replay-hang", replayHang},
      {"unmodified-worker", [](const support::Gpu& gpu) { work(gpu, Way::unmodified); }},
      {"events-worker", [](const support::Gpu& gpu) { work(gpu, Way::events); }},
      {"api-worker", [](const support::Gpu& gpu) { work(gpu, Way::api); }}};
  if (argc != 2 || benchmarks.count(argv[1]) == 0) {
    std::cerr << "usage: bench NAME; tests/bench/run.py runs them all\n";
    return 2;
  }
  benchmarks.at(argv[1])(support::Gpu());
  printSamples();
}
