// What this process holds, for finding leaks.
#pragma once

#include <iosfwd>
#include <string>

namespace support {

// A number from /proc/self/status, such as "VmSize" (in KiB).
long processStatus(const std::string& field);

// The simulator's count of live objects of one sort, or 0 on a real driver, which keeps none.
long simulatorCount(const char* what);

struct Footprint {
  static Footprint now();
  long residentKiB, threads, descriptors, events, pinned;
};

std::ostream& operator<<(std::ostream& out, const Footprint& footprint);

}  // namespace support
