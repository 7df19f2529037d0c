// What the benchmarks on a GPU share.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "collwatch.hpp"
#include "group.hpp"
#include "measure.hpp"
#include "support/bootstrap.hpp"
#include "support/graph.hpp"

namespace bench {

using support::check;

// What a program does about its launches. `events` is the least that watching can cost: two events, and no collwatch.
enum class Way { unmodified, events, api };

// One rank that sends 4 KiB to itself: the cheapest call that launches a real NCCL kernel.
class Exchange {
 public:
  // Way::api needs a running watchdog.
  Exchange(const std::string& name, Way way)
      : group(way == Way::api ? newGroup(name) : collwatch::Group()), comm_(support::connect(name, 0, 1)) {}

  void launch() const {
    static const collwatchOp ops[] = {collwatch::op(collwatchOpSend, count), collwatch::op(collwatchOpRecv, count)};
    collwatchWork work = 0;
    if (group.handle()) collwatch::detail::require(collwatchWorkBegin(group.handle(), stream, ops, 2, &work));
    check(ncclGroupStart());
    check(ncclSend(from_, count, ncclFloat32, 0, comm_, stream));
    check(ncclRecv(to_, count, ncclFloat32, 0, comm_, stream));
    check(ncclGroupEnd());
    if (work) collwatch::detail::require(collwatchWorkEnd(work));
  }

  static constexpr size_t count = 1024;
  support::Stream stream;
  support::Event before, after;
  collwatch::Group group;

 private:
  support::Buffer from_{count}, to_{count};
  ncclComm_t comm_;
};

// Runs `body`, which may launch on `stream`, inside one bracket of `group`.
inline void bracketed(const collwatch::Group& group, CUstream stream, const std::function<void()>& body) {
  static const collwatchOp op = collwatch::op(collwatchOpAllReduce);
  collwatchWork work = 0;
  collwatch::detail::require(collwatchWorkBegin(group.handle(), stream, &op, 1, &work));
  body();
  collwatch::detail::require(collwatchWorkEnd(work));
}

// Captures `body`; for Way::api, between the hooks.
inline support::Graph capture(Way way, CUstream stream, const std::function<void()>& body) {
  if (way != Way::api) return support::capture(stream, body);
  collwatch::Capture hook("bench");
  support::Graph graph = support::capture(stream, body);
  hook.end(graph);
  return graph;
}

void work(const support::Gpu& gpu, Way way);
void drain(const support::Gpu& gpu);
void depth(const support::Gpu& gpu);
void footprint(const support::Gpu& gpu);
void idleGraphs(const support::Gpu& gpu);
void eagerHang(const support::Gpu& gpu);
void replayHang(const support::Gpu& gpu);

}  // namespace bench
