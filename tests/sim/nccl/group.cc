#include "nccl/group.h"

#include <algorithm>

#include "common/driver_extras.h"
#include "nccl/launch.h"
#include "nccl/profiler.h"

namespace sim {
namespace {

struct Group {
  std::vector<std::function<void()>> jobs;
  std::vector<Batch> batches;
  std::vector<CommPtr> nonBlockingComms;
  bool hasBlockingComm = false;
  ncclResult_t error = ncclSuccess;
};

// Plain data, so that it still works in exit handlers.
thread_local Group* openGroup = nullptr;
thread_local int depth = 0;

void admit(const CommPtr& comm, bool blocking) {
  require(blocking ? openGroup->nonBlockingComms.empty() : !openGroup->hasBlockingComm);
  if (blocking) {
    openGroup->hasBlockingComm = true;
  } else {
    openGroup->nonBlockingComms.push_back(comm);
  }
}

// Communicators launch in the order of their hashes, which is the same on every rank.
Batch& batchOf(const CommPtr& comm) {
  auto& batches = openGroup->batches;
  for (Batch& batch : batches) {
    if (batch.comm == comm) return batch;
  }
  admit(comm, comm->blocking);
  const auto place = std::find_if(batches.begin(), batches.end(),
                                  [&](const Batch& batch) { return batch.comm->hash >= comm->hash; });
  return *batches.insert(place, Batch{comm, {}, {}});
}

void addStream(Batch& batch, CUstream stream) {
  if (std::count(batch.streams.begin(), batch.streams.end(), stream) != 0) return;
  CUstreamCaptureStatus status;
  cuuint64_t captureId = 0;
  check(cuStreamGetCaptureInfo_v2(stream, &status, &captureId, &batch.graph, nullptr, nullptr));
  require(batch.streams.empty() || captureId == batch.captureId, ncclInvalidUsage);
  batch.captureId = captureId;
  batch.streams.push_back(stream);
}

// Several jobs get a new thread each, which starts in global capture mode.
void runJobs(const std::vector<std::function<void()>>& jobs) {
  if (jobs.size() == 1) return jobs.front()();
  std::vector<ncclResult_t> results(jobs.size());
  std::vector<std::thread> threads;
  for (size_t i = 0; i < jobs.size(); ++i) {
    threads.push_back(quietThread([&, i] { results[i] = attempt(jobs[i]); }));
  }
  for (std::thread& thread : threads) thread.join();
  for (const ncclResult_t result : results) require(result == ncclSuccess, result);
}

void run(Group& group) {
  runJobs(group.jobs);
  for (const Batch& batch : group.batches) offerConnections(batch);
  for (const Batch& batch : group.batches) awaitConnections(batch);
  for (Batch& batch : group.batches) launch(batch);
}

ncclResult_t runInBackground(std::unique_ptr<Group> group) {
  for (const CommPtr& comm : group->nonBlockingComms) setState(*comm, ncclInProgress);
  quietThread([group = std::move(group)] {
    const ncclResult_t result = attempt([&] { run(*group); });
    auto& comms = group->nonBlockingComms;
    std::sort(comms.begin(), comms.end());
    comms.erase(std::unique(comms.begin(), comms.end()), comms.end());
    for (const CommPtr& comm : comms) setState(*comm, result);
  }).detach();
  return ncclInProgress;
}

ncclResult_t runHere(Group& group) {
  CUcontext before = nullptr;
  const ncclResult_t result = attempt([&] {
    currentDevice();
    check(cuCtxGetCurrent(&before));
    run(group);
  });
  if (before != nullptr) cuCtxSetCurrent(before);
  return result;
}

ncclResult_t complete(std::unique_ptr<Group> group) {
  if (group->error != ncclSuccess) return group->error;
  if (!group->nonBlockingComms.empty()) return runInBackground(std::move(group));
  return group->hasBlockingComm ? runHere(*group) : ncclSuccess;
}

}  // namespace

void startGroup() {
  if (depth++ == 0) openGroup = new Group;
}

ncclResult_t endGroup(ncclResult_t resultOfCall) {
  ncclResult_t result = resultOfCall;
  if (result != ncclSuccess) openGroup->error = result;
  profiler::groupEndBegins();
  if (--depth == 0) result = complete(std::unique_ptr<Group>(std::exchange(openGroup, nullptr)));
  profiler::groupEndReturns();
  return result;
}

void addJob(const CommPtr& comm, bool blocking, std::function<void()> job) {
  admit(comm, blocking);
  openGroup->jobs.push_back(std::move(job));
}

void addOperation(const CommPtr& comm, CUstream stream, Operation operation) {
  Batch& batch = batchOf(comm);
  addStream(batch, stream);
  profiler::announce(*comm, operation, stream, batch.graph != nullptr, depth);
  batch.operations.push_back(operation);
}

}  // namespace sim

using namespace sim;

ncclResult_t ncclGroupStart() {
  startGroup();
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  simCheckpoint(__func__);
  return depth == 0 ? ncclInvalidUsage : endGroup(ncclSuccess);
}
