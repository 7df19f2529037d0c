// The framework's process group. Only the lines under WITH_COLLWATCH are new.
#pragma once

#include "polling_watchdog.hpp"
#include "support/bootstrap.hpp"
#if WITH_COLLWATCH
#include <collwatch.hpp>
#endif

class ProcessGroup {
 public:
  ProcessGroup(const support::Gpu& gpu, const std::string& name, int rank, int size)
      : comm_(support::connect(name, rank, size)), poller_(gpu) {
#if WITH_COLLWATCH
    collwatch::GroupConfig config;
    config.name = name;
    config.rank = rank;
    config.nRanks = size;
    config.drainHook = [this](auto timeout) { return poller_.waitUntilEmpty(timeout); };
    group_ = collwatch::Group(config);
#endif
  }

  ~ProcessGroup() {
#if WITH_COLLWATCH
    group_ = {};  // leave the registry before the teardown
#endif
    ncclCommDestroy(comm_);
  }

  void allReduce(const support::Buffer& data, CUstream stream) {
#if WITH_COLLWATCH
    const collwatch::Work work(group_, stream, collwatch::op(collwatchOpAllReduce, data.count()));
#endif
    support::check(ncclAllReduce(data, data, data.count(), ncclFloat, ncclSum, comm_, stream));
    poller_.watch(stream);
  }

 private:
  ncclComm_t comm_;
  PollingWatchdog poller_;
#if WITH_COLLWATCH
  collwatch::Watchdog watchdog_;
  collwatch::Group group_;
#endif
};
