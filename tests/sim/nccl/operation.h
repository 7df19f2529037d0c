#pragma once

#include "nccl/support.h"

namespace sim {

enum class Function { broadcast, reduce, allGather, reduceScatter, allReduce, send, receive };
constexpr int kFunctions = 7;

struct Operation {
  Function function;
  const char* input;
  char* output;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t reduction;
  int peer;  // or the root

  // What the profiler plugin said when the call was made.
  int eventMask = 0;
  void* groupApiEvent = nullptr;
  void* apiEvent = nullptr;

  bool isPointToPoint() const { return function >= Function::send; }
  size_t bytes() const;
};

// The names that the profiler interface uses.
const char* nameOf(Function function);
const char* nameOf(ncclDataType_t type);

// Combines `parts` arrays of operation.count elements, in order, into its output.
void reduce(const Operation& operation, const char* arrays, int parts);

}  // namespace sim
