#include "nccl/operation.h"

#include <algorithm>
#include <cstdint>

namespace sim {
namespace {

template <class T>
T combine(ncclRedOp_t reduction, T left, T right) {
  if (reduction == ncclProd) return left * right;
  if (reduction == ncclMax) return std::max(left, right);
  if (reduction == ncclMin) return std::min(left, right);
  return left + right;
}

template <class T>
void reduceAs(const Operation& operation, const char* arrays, int parts) {
  const T* inputs = reinterpret_cast<const T*>(arrays);
  T* output = reinterpret_cast<T*>(operation.output);
  for (size_t i = 0; i < operation.count; ++i) {
    T value = inputs[i];
    for (int part = 1; part < parts; ++part) {
      value = combine(operation.reduction, value, inputs[part * operation.count + i]);
    }
    output[i] = operation.reduction == ncclAvg ? value / static_cast<T>(parts) : value;
  }
}

struct TypeInfo {
  const char* name;
  size_t size;
  void (*reduce)(const Operation&, const char*, int);
};

constexpr TypeInfo kTypes[] = {
    {"ncclInt8", 1, reduceAs<int8_t>},
    {"Unknown", 1, reduceAs<uint8_t>},  // NCCL has no name for ncclUint8
    {"ncclInt32", 4, reduceAs<int32_t>},
    {"ncclUint32", 4, reduceAs<uint32_t>},
    {"ncclInt64", 8, reduceAs<int64_t>},
    {"ncclUint64", 8, reduceAs<uint64_t>},
    {"ncclFloat16", 2, nullptr},
    {"ncclFloat32", 4, reduceAs<float>},
    {"ncclFloat64", 8, reduceAs<double>},
    {"ncclBfloat16", 2, nullptr},
};

}  // namespace

size_t Operation::bytes() const { return count * kTypes[type].size; }

const char* nameOf(Function function) {
  constexpr const char* kNames[kFunctions] = {"Broadcast", "Reduce", "AllGather", "ReduceScatter",
                                              "AllReduce", "Send",   "Recv"};
  return kNames[static_cast<int>(function)];
}

const char* nameOf(ncclDataType_t type) { return kTypes[type].name; }

void reduce(const Operation& operation, const char* arrays, int parts) {
  if (kTypes[operation.type].reduce == nullptr) fatal("cannot reduce ", nameOf(operation.type));
  kTypes[operation.type].reduce(operation, arrays, parts);
}

}  // namespace sim
