// The watchdog's memory, and its share of a core.
#include "support/footprint.hpp"

#include <dlfcn.h>

#include "bench.hpp"

namespace bench {

static double gpuFreeMiB() {
  const auto query = reinterpret_cast<CUresult (*)(size_t*, size_t*)>(dlsym(RTLD_DEFAULT, "cuMemGetInfo_v2"));
  size_t free = 0, total = 0;
  if (query != nullptr) check(query(&free, &total));
  return static_cast<double>(free) / (1 << 20);
}

static double residentMiB() { return static_cast<double>(support::processStatus("VmRSS")) / 1024; }

void footprint(const support::Gpu& gpu) {
  const support::Stream stream;
  const auto kernel = [&] { gpu.sleep(stream, std::chrono::microseconds(10)); };
  const support::GraphExec bareGraph(support::capture(stream, kernel));
  const auto bareStep = [&] {
    for (int i = 0; i < 100; ++i) kernel();
    bareGraph.launch(stream);
  };
  for (int round = 0; round < 2; ++round) sample("cpu.bare.busy", backgroundPercent(bareStep));
  for (int round = 0; round < 2; ++round) sample("cpu.bare.idle", backgroundPercent([] {}));
  const double resident = residentMiB(), gpuFree = gpuFreeMiB();

  collwatch::Watchdog watchdog;
  std::vector<collwatch::Group> groups;
  for (int i = 0; i < 100; ++i) groups.push_back(newGroup("group-" + std::to_string(i)));
  const support::GraphExec graph(capture(Watch::api, stream, [&] { bracketed(groups[0], stream, kernel); }));
  const auto step = [&] {
    for (const auto& group : groups) bracketed(group, stream, kernel);
    graph.launch(stream);
  };
  for (int round = 0; round < 4; ++round) sample("cpu.busy", backgroundPercent(step));
  sample("memory.resident", residentMiB() - resident);
  sample("memory.gpu", gpuFree - gpuFreeMiB());
  backgroundPercent([] {});
  for (int round = 0; round < 3; ++round) sample("cpu.idle", backgroundPercent([] {}));
}

}  // namespace bench
