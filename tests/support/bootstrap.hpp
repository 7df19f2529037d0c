// How ranks find each other: RANK, WORLD_SIZE and LOCAL_RANK (the device) give a process its
// place, and files in RENDEZVOUS_DIR carry the rest. One rank alone needs none of them.
#pragma once

#include <string>

#include "support/check.hpp"

namespace support {

int numberFromEnvironment(const char* name, int fallback);
inline int globalRank() { return numberFromEnvironment("RANK", 0); }
inline int worldSize() { return numberFromEnvironment("WORLD_SIZE", 1); }
inline int localDevice() { return numberFromEnvironment("LOCAL_RANK", 0); }

// Messages between ranks, or with the test. Each name is used once.
void post(const std::string& name, const std::string& content = "");
bool isPosted(const std::string& name);
std::string await(const std::string& name);
void hostBarrier(const std::string& name);

// Creates this member's communicator. `name` is the same on every member and unique in the job.
ncclComm_t connect(const std::string& name, int rank, int size, bool blocking = true);

// Waits until a non-blocking communicator no longer says ncclInProgress.
void settle(ncclComm_t comm);

}  // namespace support
