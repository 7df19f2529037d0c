/* NCCL's names for operations and types. */
#include <string.h>

#include "front.h"
#include "profiler.h"

static const char* const kinds[] = {[collwatchOpAllReduce] = "AllReduce",
                                    [collwatchOpAllGather] = "AllGather",
                                    [collwatchOpReduceScatter] = "ReduceScatter",
                                    [collwatchOpBroadcast] = "Broadcast",
                                    [collwatchOpReduce] = "Reduce",
                                    [collwatchOpAllToAll] = "AlltoAll",
                                    [collwatchOpGather] = "Gather",
                                    [collwatchOpScatter] = "Scatter"};

static const char* const types[] = {NULL,           "ncclInt8",       "ncclUint8",     "ncclInt32",   "ncclUint32",
                                    "ncclInt64",    "ncclUint64",     "ncclFloat16",   "ncclFloat32", "ncclFloat64",
                                    "ncclBfloat16", "ncclFloat8e4m3", "ncclFloat8e5m2"};

static uint8_t index_in(const char* const* names, size_t count, const char* name) {
  for (size_t i = 1; name && i < count; i++)
    if (strcmp(names[i], name) == 0) return (uint8_t)i;
  return 0;
}

uint8_t cw_kind_named(const char* function) { return index_in(kinds, sizeof kinds / sizeof *kinds, function); }

uint8_t cw_type_named(const char* datatype) { return index_in(types, sizeof types / sizeof *types, datatype); }
