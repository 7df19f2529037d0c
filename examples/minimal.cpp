// Every rank runs an all-reduce eagerly, then captures and replays it, all watched from C++.
// The support headers only wrap CUDA and NCCL; use your own in their place.
#include <collwatch.hpp>
#include <iostream>

#include "support/bootstrap.hpp"
#include "support/graph.hpp"

using namespace std::chrono_literals;

static ncclComm_t createCommunicator(int rank, int size) {
  const collwatch::HostCall call("ncclCommInitRank");
  return support::connect("world", rank, size);
}

static support::GraphExec captureStep(CUstream stream, const std::function<void()>& step) {
  const collwatch::Phase phase("compiling", 10min);
  collwatch::Capture capture("step");
  if (!capture.advice().ok()) std::cerr << capture.advice().message << '\n';
  const support::Graph graph = support::capture(stream, step);
  capture.end(graph);
  return support::GraphExec(graph);
}

int main() {
  const int rank = support::globalRank(), size = support::worldSize();
  const support::Gpu gpu(support::localDevice());
  const support::Stream stream;
  const support::Buffer input(1024), output(1024);
  input.fill(1, stream);

  const collwatch::Watchdog watchdog;
  ncclComm_t comm = createCommunicator(rank, size);
  collwatch::GroupConfig config;
  config.name = "world";
  config.rank = rank;
  config.nRanks = size;
  config.comm = comm;
  collwatch::Group world(config);

  const auto allReduce = [&] {
    const collwatch::Work work(world, stream, collwatch::op(collwatchOpAllReduce, input.count()));
    support::check(ncclAllReduce(input, output, input.count(), ncclFloat, ncclSum, comm, stream));
  };
  allReduce();
  {
    const support::GraphExec step = captureStep(stream, allReduce);
    step.launch(stream, 10);
    stream.synchronize();
    world.check();
    std::cout << "the sum is " << output.read(stream)[0] << '\n';
  }

  if (world.unregister().ok()) ncclCommDestroy(comm);
}
