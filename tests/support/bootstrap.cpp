#include "support/bootstrap.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <thread>

namespace support {
namespace {

std::filesystem::path pathOf(const std::string& name) {
  const char* folder = std::getenv("RENDEZVOUS_DIR");
  if (folder == nullptr) throw Error("set RENDEZVOUS_DIR to an empty folder that the ranks share");
  return std::filesystem::path(folder) / name;
}

ncclUniqueId shareId(const std::string& name, int rank, int size) {
  ncclUniqueId id{};
  if (rank == 0) {
    check(ncclGetUniqueId(&id));
    if (size > 1) post("id-" + name, std::string(id.internal, sizeof id.internal));
  } else {
    await("id-" + name).copy(id.internal, sizeof id.internal);
  }
  return id;
}

}  // namespace

int numberFromEnvironment(const char* name, int fallback) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoi(text) : fallback;
}

void post(const std::string& name, const std::string& content) {
  const auto draft = pathOf(name + ".draft");
  std::ofstream(draft, std::ios::binary) << content;
  std::filesystem::rename(draft, pathOf(name));
}

bool isPosted(const std::string& name) { return std::filesystem::exists(pathOf(name)); }

std::string await(const std::string& name) {
  while (!isPosted(name)) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  std::ifstream file(pathOf(name), std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

void hostBarrier(const std::string& name) {
  if (worldSize() == 1) return;
  post(name + "-" + std::to_string(globalRank()));
  for (int rank = 0; rank < worldSize(); ++rank) await(name + "-" + std::to_string(rank));
}

ncclComm_t connect(const std::string& name, int rank, int size, bool blocking) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = blocking;
  config.commName = name.c_str();
  ncclComm_t comm = nullptr;
  check(ncclCommInitRankConfig(&comm, size, shareId(name, rank, size), rank, &config));
  settle(comm);
  return comm;
}

void settle(ncclComm_t comm) {
  ncclResult_t state = ncclInProgress;
  for (;; std::this_thread::yield()) {
    check(ncclCommGetAsyncError(comm, &state));
    if (state != ncclInProgress) return check(state);
  }
}

}  // namespace support
