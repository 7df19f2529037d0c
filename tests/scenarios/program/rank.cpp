#include "rank.hpp"

static std::optional<collwatch::Watchdog> watchdogIfApi() {
  return throughApi() ? std::optional(collwatch::Watchdog()) : std::nullopt;
}

Rank::Rank(TeamOptions worldOptions) : watchdog(watchdogIfApi()), world("world", stream, std::move(worldOptions)) {}

void Rank::arm() const {
  stream.synchronize();
  hostBarrier("armed");
  collwatch::setTimeout(timeout);
}

Graph Rank::capture(const char* name, const std::function<void()>& body, CUstreamCaptureMode mode) const {
  if (!throughApi()) return support::capture(stream, body, mode);
  collwatch::Capture hook(name);
  expectAdvice(hook.advice(), collwatchSuccess);
  Graph graph = support::capture(stream, body, mode);
  hook.end(graph);
  return graph;
}

Graph Rank::captureAllReduces(const char* name, int count) const {
  return capture(name, [&] {
    for (int i = 0; i < count; ++i) {
      gpu.add(stream, scratch, 1);
      expectAdvice(world.allReduce(stream), collwatchSuccess);
    }
  });
}

void Rank::launchStuck(const Team& team) const {
  collwatch::Work work(team.group, stream, operation(collwatchOpAllReduce));
  gpu.spin(stream, gate);
}

void Rank::hangIn(const Team& team) const {
  markStuck();
  // The call fails if a peer's end reaches NCCL first; collwatch must still end this rank.
  try {
    team.allReduce(stream);
  } catch (const Error&) {
    idleForEver();
  }
  hang();
}

void Rank::hang() const {
  cuStreamSynchronize(stream);
  print("released", now());
  idleForEver();
}

void Rank::expectSum() const {
  const auto values = world.output.read(stream);
  const float sum = world.size * (world.size + 1) / 2;
  expect(values.front() == sum && values[smallCount - 1] == sum, "the sum over all ranks");
}

void expectFinished(uint64_t collectives, uint64_t transfers, const char* file, int line) {
  eventually(
      [&] {
        const auto stats = collwatch::stats();
        return stats.collectives >= collectives && stats.transfers >= transfers && stats.pendingWork == 0;
      },
      "all work to be seen finished", file, line);
  const auto stats = collwatch::stats();
  expect(stats.collectives == collectives && stats.transfers == transfers,
         std::to_string(collectives) + " collectives and " + std::to_string(transfers) + " transfers, not " +
             std::to_string(stats.collectives) + " and " + std::to_string(stats.transfers),
         file, line);
}
