#include "cuda/call.h"

#include <cstring>
#include <map>
#include <set>
#include <sstream>
#include <string>

#include "common/driver_extras.h"
#include "sim_control.h"

namespace sim {
namespace {

std::atomic<bool> initialized{false};
std::atomic<bool> shutDown{false};
std::atomic<bool> forkedChild{false};

struct PlantedFaults {
  PlantedFaults() {
    const char* setting = std::getenv("SIM_BLOCK");
    std::istringstream names(setting == nullptr ? "" : setting);
    for (std::string name; std::getline(names, name, ',');) blocked.insert(name);
    any = !blocked.empty();
  }

  std::atomic<bool> any;
  std::atomic<long long> waiting{0};
  std::mutex mutex;
  std::condition_variable unblocked;
  std::set<std::string, std::less<>> blocked;
  std::map<std::string, CUresult, std::less<>> failing;
};

CUresult sufferPlantedFault(const char* name) {
  auto& faults = immortal<PlantedFaults>();
  if (!faults.any) return CUDA_SUCCESS;
  std::unique_lock lock(faults.mutex);
  if (faults.blocked.count(name) != 0) {
    ++faults.waiting;
    faults.unblocked.wait(lock, [&] { return faults.blocked.count(name) == 0; });
    --faults.waiting;
  }
  const auto failure = faults.failing.find(name);
  return failure == faults.failing.end() ? CUDA_SUCCESS : failure->second;
}

template <class Change>
void plant(Change change) {
  auto& faults = immortal<PlantedFaults>();
  const std::lock_guard lock(faults.mutex);
  change(faults);
  faults.any = !faults.blocked.empty() || !faults.failing.empty();
  faults.unblocked.notify_all();
}

__attribute__((constructor)) void watchForks() {
  pthread_atfork(nullptr, nullptr, [] { forkedChild = initialized.load(); });
}

__attribute__((destructor)) void shutDownAtExit() { shutDown = true; }

}  // namespace

thread_local bool insideHostFunction = false;

std::mutex& driverMutex() {
  static std::mutex mutex;
  return mutex;
}

bool driverHasShutDown() { return shutDown; }
void markInitialized() { initialized = true; }
long long blockedCalls() { return immortal<PlantedFaults>().waiting; }

CUresult admit(const char* name) {
  if (forkedChild) return CUDA_ERROR_NOT_INITIALIZED;
  if (const CUresult planted = sufferPlantedFault(name)) return planted;
  if (shutDown) return CUDA_ERROR_DEINITIALIZED;
  if (insideHostFunction) return CUDA_ERROR_NOT_PERMITTED;
  if (!initialized && std::strcmp(name, "cuInit") != 0) return CUDA_ERROR_NOT_INITIALIZED;
  return CUDA_SUCCESS;
}

}  // namespace sim

using namespace sim;

void simCheckpoint(const char* name) { sufferPlantedFault(name); }

void simBlockCall(const char* name) {
  plant([&](PlantedFaults& faults) { faults.blocked.insert(name); });
}

void simUnblockCalls() {
  plant([](PlantedFaults& faults) { faults.blocked.clear(); });
}

void simFailCall(const char* name, CUresult error) {
  plant([&](PlantedFaults& faults) {
    faults.failing.erase(name);
    if (error != CUDA_SUCCESS) faults.failing.emplace(name, error);
  });
}

void simShutdownDriver() { shutDown = true; }
