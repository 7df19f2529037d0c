/* The part of NCCL's profiler interface that the plugin uses: version 5, from NCCL 2.28.
 * Later releases translate to it. */
#ifndef COLLWATCH_PROFILER_H_
#define COLLWATCH_PROFILER_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
  PROFILE_P2P = 1 << 2,
  PROFILE_GROUP_API = 1 << 8,
  PROFILE_COLL_API = 1 << 9,
  PROFILE_P2P_API = 1 << 10,
  PROFILE_KERNEL_LAUNCH = 1 << 11,
  STATE_GROUP_END_API_START = 24
};

typedef struct {
  uint64_t type;
  void* parent;
  int rank;
  union {
    struct {
      bool captured;
      int depth;
    } group_api;
    struct {
      const char* function;
      size_t count;
      const char* datatype;
      int root;
      void* stream;
      bool captured;
    } coll_api;
    struct {
      const char* function;
      size_t count;
      const char* datatype;
      void* stream;
      bool captured;
    } p2p_api;
    struct {
      void* stream;
    } kernel_launch;
    struct {
      const char* function;
      void* buffer;
      const char* datatype;
      size_t count;
      int peer;
    } p2p;
  };
} profiler_event;

typedef struct {
  const char* name;
  int (*init)(void** context, uint64_t hash, int* mask, const char* name, int nodes, int size, int rank, void* log);
  int (*start_event)(void* context, void** handle, profiler_event* event);
  int (*stop_event)(void* handle);
  int (*record_state)(void* handle, int state, void* arguments);
  int (*finalize)(void* context);
} profiler_v5;

/* Versions 1 to 4 have the same shape, and all begin init with these two arguments. */
typedef struct {
  const char* name;
  int (*init)(void** context, int* mask);
  int (*start_event)(void* context, void** handle, void* event);
  int (*stop_event)(void* handle);
  int (*record_state)(void* handle, int state, void* arguments);
  int (*finalize)(void* context);
} profiler_before_v5;

/* NCCL's names as a collwatchOpKind and a collwatchOp.type. */
uint8_t cw_kind_named(const char* function);
uint8_t cw_type_named(const char* datatype);

#endif
