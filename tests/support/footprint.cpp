#include "support/footprint.hpp"

#include <dlfcn.h>

#include <filesystem>
#include <fstream>

#include "sim_control.h"
#include "support/check.hpp"

namespace support {

long processStatus(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.rfind(field + ":", 0) == 0) return std::stol(line.substr(field.size() + 1));
  }
  throw Error("/proc/self/status has no " + field);
}

long simulatorCount(const char* what) {
  static const auto count = reinterpret_cast<decltype(&simLiveCount)>(dlsym(RTLD_DEFAULT, "simLiveCount"));
  return count != nullptr ? count(what) : 0;
}

Footprint Footprint::now() {
  const long descriptors = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  return {processStatus("VmRSS"), processStatus("Threads"), descriptors, simulatorCount("events"),
          simulatorCount("host_allocations") + simulatorCount("registered_ranges")};
}

std::ostream& operator<<(std::ostream& out, const Footprint& footprint) {
  return out << "resident_kib:" << footprint.residentKiB << " threads:" << footprint.threads
             << " descriptors:" << footprint.descriptors << " events:" << footprint.events
             << " pinned:" << footprint.pinned;
}

}  // namespace support
