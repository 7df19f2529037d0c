// Asserts how CUDA and NCCL behave. It runs on the simulator and on a real GPU, as
// LD_LIBRARY_PATH chooses, so a difference between the two fails on one of them.
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <map>

#include "conformance/gpu.h"
#include "conformance/suites.h"

namespace {

// Two ranks may share a GPU if they seem to be on different hosts.
ncclComm_t joinAsRank(int rank, int peer) {
  setenv("NCCL_HOSTID", rank == 0 ? "conformance-0" : "conformance-1", 1);
  useGpu();
  ncclUniqueId id;
  if (rank == 0) {
    MUST(ncclGetUniqueId(&id));
    MUST(write(peer, &id, sizeof id) != sizeof id);
  } else {
    MUST(recv(peer, &id, sizeof id, MSG_WAITALL) != sizeof id);
  }
  ncclComm_t comm;
  MUST(ncclCommInitRank(&comm, 2, id, rank));
  return comm;
}

void runTwoRanks(void (*suite)(ncclComm_t, int)) {
  int ends[2];
  MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  const pid_t child = fork();
  MUST(child < 0);
  const int rank = child == 0;
  close(ends[1 - rank]);
  recordProfilerEvents();
  suite(joinAsRank(rank, ends[rank]), rank);

  // Neither rank leaves while the other may need it.
  char nothing;
  shutdown(ends[rank], SHUT_WR);
  MUST(read(ends[rank], &nothing, 1));
  if (rank == 1) std::_Exit(failures != 0);
  int status = -1;
  waitpid(child, &status, 0);
  expect("rank 1's status", status, 0);
}

void runOneRank(void (*suite)()) {
  recordProfilerEvents();
  useGpu();
  suite();
}

const std::map<std::string, std::function<void()>> kSuites = {
    {"capture", [] { runOneRank(checkCaptureTable); }},
    {"graphs", [] { runOneRank(checkGraphs); }},
    {"queues", [] { runOneRank(checkQueues); }},
    {"profiler", [] { runOneRank(checkProfilerEvents); }},
    {"collectives", [] { runTwoRanks(checkCollectives); }},
    {"proxy", [] { runTwoRanks(checkProxyEvents); }},
    {"revoke", [] { runTwoRanks(checkRevoke); }},
    {"abort", [] { runTwoRanks(checkAbort); }},
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 || kSuites.count(argv[1]) == 0) {
    std::cerr << "usage: conformance SUITE, one of:";
    for (const auto& [name, run] : kSuites) std::cerr << ' ' << name;
    std::cerr << '\n';
    return 2;
  }
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_IB_DISABLE", "1", 1);
  setenv("NCCL_RAS_ENABLE", "0", 1);
  kSuites.at(argv[1])();
  char device[256] = "";
  cuDeviceGetName(device, sizeof device, 0);
  std::cout << checks - failures << " of " << checks << " checks passed on " << device << std::endl;
  std::_Exit(failures != 0);
}
