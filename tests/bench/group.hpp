// The group of one rank that the benchmarks watch.
#pragma once

#include <string>

#include "collwatch.hpp"

namespace bench {

inline collwatch::Group newGroup(const std::string& name) {
  collwatch::GroupConfig config;
  config.name = name;
  config.nRanks = 1;
  return collwatch::Group(config);
}

}  // namespace bench
