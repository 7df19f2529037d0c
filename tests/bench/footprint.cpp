// The watchdog's memory, and its share of a core.
#include "support/footprint.hpp"

#include <dlfcn.h>

#include <thread>

#include "bench.hpp"

namespace bench {

static double gpuFreeMiB() {
  const auto query = reinterpret_cast<CUresult (*)(size_t*, size_t*)>(dlsym(RTLD_DEFAULT, "cuMemGetInfo_v2"));
  size_t free = 0, total = 0;
  if (query != nullptr) check(query(&free, &total));
  return static_cast<double>(free) / (1 << 20);
}

static double residentMiB() { return static_cast<double>(support::processStatus("VmRSS")) / 1024; }

static void sampleCpu(const std::string& name, const std::function<void()>& step) {
  for (int round = 0; round < 3; ++round) sample(name, backgroundPercent(step));
}

// Lets the sampling of launches die down.
static void rest() { std::this_thread::sleep_for(std::chrono::seconds(6)); }

// A graph with a user object wakes a thread of the driver. NCCL adds one, and so does collwatch,
// so the cost depends on whether the graph holds a NCCL kernel anyway.
void footprint(const support::Gpu& gpu) {
  const Exchange exchange("footprint", Way::unmodified);
  const CUstream stream = exchange.stream;
  const auto kernel = [&] { gpu.sleep(stream, std::chrono::microseconds(10)); };
  const std::map<std::string, std::function<void()>> replayed = {{"nccl", [&] { exchange.launch(); }},
                                                                 {"plain", kernel}};
  exchange.launch();
  for (const auto& [name, body] : replayed) {
    const support::GraphExec graph(support::capture(stream, body));
    sampleCpu("cpu.bare." + name, [&] {
      for (int i = 0; i < 100; ++i) kernel();
      graph.launch(stream);
    });
  }
  sampleCpu("cpu.bare.few", [&] {
    for (int i = 0; i < 100; ++i) kernel();
  });
  sampleCpu("cpu.bare.idle", [] {});
  const double resident = residentMiB(), gpuFree = gpuFreeMiB();

  collwatch::Watchdog watchdog;
  std::vector<collwatch::Group> groups;
  for (int i = 0; i < 100; ++i) groups.push_back(newGroup("group-" + std::to_string(i)));
  for (const auto& entry : replayed) {
    const support::GraphExec graph(capture(Way::api, stream, [&] { bracketed(groups[0], stream, entry.second); }));
    sampleCpu("cpu." + entry.first, [&] {
      for (const auto& group : groups) bracketed(group, stream, kernel);
      graph.launch(stream);
    });
  }
  // With few groups, their launches are sampled at the full rate.
  rest();
  sampleCpu("cpu.few", [&] {
    for (int i = 0; i < 100; ++i) bracketed(groups[i % 4], stream, kernel);
  });
  sample("memory.resident", residentMiB() - resident);
  sample("memory.gpu", gpuFree - gpuFreeMiB());
  rest();
  sampleCpu("cpu.idle", [] {});
}

// A server that has captured a graph for each layer and batch size, and has no request.
void idleGraphs(const support::Gpu& gpu) {
  const support::Stream stream;
  sampleCpu("cpu.bare", [] {});
  collwatch::Watchdog watchdog;
  const collwatch::Group group = newGroup("group");
  const auto layer = [&] { bracketed(group, stream, [&] { gpu.sleep(stream, std::chrono::microseconds(1)); }); };
  std::vector<support::GraphExec> graphs;
  for (int i = 0; i < 12000; ++i) graphs.emplace_back(capture(Way::api, stream, layer)).launch(stream);
  stream.synchronize();
  rest();
  for (int round = 0; round < 10; ++round) sample("cpu.idle", backgroundPercent([] {}));
}

}  // namespace bench
