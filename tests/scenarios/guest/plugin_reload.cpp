// Not linked to collwatch, so only NCCL holds the plugin, and closes it with each last communicator.
// After many such rounds, rank 1 misses an all-reduce.
#include <iostream>
#include <thread>

#include "support/bootstrap.hpp"
#include "support/footprint.hpp"
#include "support/graph.hpp"

using namespace support;

int main() {
  const Gpu gpu(localDevice());
  const Stream stream;
  const Buffer data(256);
  ncclComm_t comm = nullptr;
  const auto allReduce = [&] { check(ncclAllReduce(data, data, data.count(), ncclFloat, ncclSum, comm, stream)); };

  for (int round = 1; round <= 40; ++round) {
    if (comm != nullptr) check(ncclCommDestroy(comm));
    comm = connect("round" + std::to_string(round), globalRank(), worldSize());
    allReduce();
    const GraphExec graph(capture(stream, allReduce));
    graph.launch(stream);
    stream.synchronize();
    if (round % 20 == 0) std::cout << "footprint=" << Footprint::now() << std::endl;
  }
  if (globalRank() == 0) allReduce();
  std::this_thread::sleep_for(std::chrono::hours(1));
}
