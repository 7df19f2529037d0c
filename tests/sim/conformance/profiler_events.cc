// The order of profiler events. recorder.cc explains the notation.
#include <dlfcn.h>

#include <filesystem>

#include "conformance/gpu.h"
#include "conformance/suites.h"

namespace {

const char* (*recorderTake)() = nullptr;

ncclResult_t exchange(ncclComm_t comm, int peer, const Floats& data, CUstream stream,
                      bool nestedPairBetween = false) {
  MUST(ncclGroupStart());
  MUST(ncclSend(data.data(), 1, ncclFloat, peer, comm, stream));
  if (nestedPairBetween) {
    MUST(ncclGroupStart());
    MUST(ncclGroupEnd());
  }
  MUST(ncclRecv(data.data() + 1, 1, ncclFloat, peer, comm, stream));
  return ncclGroupEnd();
}

// NCCL promises no order among the sends and receives of one kernel.
std::string withSendFirst(std::string events) {
  for (const std::string thread : {"", "~"}) {
    for (const std::string peer : {"0", "1"}) {
      const auto swap = [&](const std::string& send, const std::string& receive) {
        const std::string reversed = thread + receive + " " + thread + send;
        for (size_t at; (at = events.find(reversed)) != std::string::npos;) {
          events.replace(at, reversed.size(), thread + send + " " + thread + receive);
        }
      };
      swap("Send" + peer + "<Send", "Recv" + peer + "<Recv");
      swap("/Send" + peer, "/Recv" + peer);
    }
  }
  return events;
}

void expectEvents(const char* what, const std::string& expected) {
  expect(what, withSendFirst(takeProfilerEvents()), expected);
}

void awaitComm(ncclComm_t comm) {
  ncclResult_t state = ncclInProgress;
  eventually([&] { return ncclCommGetAsyncError(comm, &state) != ncclSuccess || state != ncclInProgress; });
  MUST(state);
}

void checkNonBlocking(const Floats& data, CUstream stream) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  const ncclComm_t comm = oneRankComm(&config);
  awaitComm(comm);
  expect("a non-blocking group", exchange(comm, 0, data, stream), ncclInProgress);
  awaitComm(comm);
  std::string events = takeProfilerEvents();
  events.erase(events.find(" /Group"), sizeof " /Group" - 1);  // it races with the launch
  expect("launches from another thread", withSendFirst(events),
         "Group started Send<Group /Send Recv<Group /Recv ending ~Launch<Group ~/Launch "
         "~Plan ~Send0<Send ~Recv0<Recv ~/Send0 ~/Recv0 ~/Plan");
}

}  // namespace

void recordProfilerEvents() {
  const auto path = std::filesystem::read_symlink("/proc/self/exe").replace_filename("librecorder.so");
  void* recorder = dlopen(path.c_str(), RTLD_NOW);
  MUST(recorder == nullptr);
  recorderTake = reinterpret_cast<decltype(recorderTake)>(dlsym(recorder, "recorderTake"));
  setenv("NCCL_PROFILER_PLUGIN", path.c_str(), 1);
}

std::string takeProfilerEvents() { return recorderTake(); }

void checkProfilerEvents() {
  const ncclComm_t comm = oneRankComm();
  const CUstream stream = newStream();
  const Floats data(2);
  const std::string tasks = "Plan Send0<Send Recv0<Recv /Send0 /Recv0 /Plan";

  MUST(ncclAllReduce(data.data(), data.data() + 1, 1, ncclFloat, ncclSum, comm, stream));
  expectEvents("a collective of one rank", "");

  MUST(exchange(comm, 0, data, stream));
  expectEvents("a group", "Group started Send<Group /Send Recv<Group /Recv ending "
                          "Launch<Group /Launch " + tasks + " /Group");

  MUST(exchange(comm, 0, data, stream, /*nestedPairBetween=*/true));
  expectEvents("a nested pair ends the group event early",
               "Group started Send<Group /Send ending /Group "
               "Group started Recv<Group /Recv ending Launch<Group /Launch " + tasks + " /Group");

  const CUgraph graph = captured(stream, [&] { MUST(exchange(comm, 0, data, stream)); });
  expectEvents("a capture with no proxy",
               "CapturedGroup started Send<CapturedGroup /Send Recv<CapturedGroup /Recv ending "
               "Launch<CapturedGroup /Launch " + tasks + " /CapturedGroup");
  const CUgraphExec exec = instantiate(graph);
  MUST(cuGraphLaunch(exec, stream));
  MUST(cuStreamSynchronize(stream));
  expectEvents("its replay", "");
  MUST(cuGraphExecDestroy(exec));
  MUST(cuGraphDestroy(graph));

  checkNonBlocking(data, stream);
  MUST(ncclCommDestroy(comm));
  expectEvents("destroying a communicator", "finalize");
}

void checkProxyEvents(ncclComm_t comm, int rank) {
  const CUstream stream = newStream();
  const Floats data(2);
  const std::string peer = std::to_string(1 - rank);

  MUST(ncclAllReduce(data.data(), data.data(), 1, ncclFloat, ncclSum, comm, stream));
  expectEvents("a collective", "Group started AllReduce<Group /AllReduce ending "
                               "Launch<Group /Launch Plan /Plan /Group");
  MUST(exchange(comm, 1 - rank, data, stream));
  MUST(cuStreamSynchronize(stream));
  takeProfilerEvents();

  const CUgraph graph = captured(stream, [&] { MUST(exchange(comm, 1 - rank, data, stream)); });
  expectEvents("a capture with a proxy",
               "CapturedGroup started Send<CapturedGroup /Send Recv<CapturedGroup /Recv ending "
               "Launch<CapturedGroup /Launch /CapturedGroup");
  const CUgraphExec exec = instantiate(graph);
  for (int replay = 0; replay < 2; ++replay) {
    MUST(cuGraphLaunch(exec, stream));
    MUST(cuStreamSynchronize(stream));
    expectEvents("each replay", "~Plan ~Send" + peer + "<Send ~Recv" + peer + "<Recv ~/Send" + peer +
                                    " ~/Recv" + peer + " ~/Plan");
  }
}
