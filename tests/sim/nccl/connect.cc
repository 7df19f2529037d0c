#include "nccl/launch.h"

namespace sim {
namespace {

// Calls visit(ours, theirs) with the two ends of each connection that is needed.
template <class Visit>
void forEachConnection(const Batch& batch, Visit visit) {
  const Comm& comm = *batch.comm;
  const auto sending = [&](Lane lane, int peer) {
    Mailbox& mailbox = comm.fabric->mailbox(lane, comm.rank, peer);
    if (peer != comm.rank) visit(mailbox.senderConnected, mailbox.receiverConnected);
  };
  const auto receiving = [&](Lane lane, int peer) {
    Mailbox& mailbox = comm.fabric->mailbox(lane, peer, comm.rank);
    if (peer != comm.rank) visit(mailbox.receiverConnected, mailbox.senderConnected);
  };
  for (const Operation& operation : batch.operations) {
    if (operation.function == Function::send) {
      sending(Lane::pointToPoint, operation.peer);
    } else if (operation.function == Function::receive) {
      receiving(Lane::pointToPoint, operation.peer);
    } else {
      for (int peer = 0; peer < comm.nRanks; ++peer) {
        sending(Lane::collective, peer);
        receiving(Lane::collective, peer);
      }
    }
  }
}

}  // namespace

void offerConnections(const Batch& batch) {
  forEachConnection(batch, [&](std::atomic<bool>& ours, const std::atomic<bool>&) {
    if (ours) return;
    ours = true;
    batch.comm->fabric->ring();
  });
}

void awaitConnections(const Batch& batch) {
  forEachConnection(batch, [&](const std::atomic<bool>&, const std::atomic<bool>& theirs) {
    awaitPeers(*batch.comm, [&] { return theirs.load(); });
  });
}

}  // namespace sim
