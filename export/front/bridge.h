/* What the front and the Go library know of each other. They ship together. */
#ifndef COLLWATCH_BRIDGE_H_
#define COLLWATCH_BRIDGE_H_

#include "../../include/collwatch.h"

enum { CW_NO_CONTEXT = -1 };

/* As watchdog.RecordKind. */
enum {
  CW_RECORD_BEGIN = 1,
  CW_RECORD_OP,
  CW_RECORD_END,
  CW_RECORD_CANCEL,
  CW_RECORD_PEER,
  CW_RECORD_CAPTURED_OP,
  CW_RECORD_CAPTURED_END,
  CW_RECORD_REPLAY,
  CW_RECORD_CEDED
};

/* As capture.Ending. */
typedef enum { CW_LAUNCHED, CW_CANCELLED, CW_ABANDONED } cw_ending;

/* As watchdog.Record. */
typedef struct {
  uint64_t work, group;
  uintptr_t stream;
  uintptr_t mark;
  uint64_t count;
  uint32_t thread;
  int32_t peer;
  uint16_t context;
  uint8_t kind, op_kind, op_type;
} cw_record;

/* As core.Op. */
typedef struct {
  uint64_t count;
  int32_t peer;
  uint8_t kind, type;
} cw_op;

/* As capture.Leaf. */
typedef struct {
  uint64_t capture;
  uintptr_t node, after;
} cw_leaf;

typedef struct {
  uintptr_t handle;
  uint64_t id;
  int ordinal;
} cw_context_info;

/* A communicator that NCCL's own calls have revealed. */
typedef struct {
  /* The same on every member. */
  uint64_t hash;
  const char* name;
  int rank, size, context;
  /* The rest is the preload's. `creation`, unless 0, is the host call named `creator` that is making it. */
  uint64_t creation;
  const char* creator;
  /* The address of the ncclConfig_t that it is made with, or 0. */
  uintptr_t config;
  uintptr_t handle;
  /* Returns the text of an asynchronous error, or NULL. */
  const char* (*ask)(uintptr_t handle);
  /* NULL where NCCL is too old. */
  void (*revoke)(uintptr_t handle);
} cw_comm_info;

/* As core.GPUWait. */
enum { CW_GPU_WAITS = 64 };
typedef struct {
  uint64_t serial;
  const char* name;
  uint32_t background;
  char rest_of_cache_line[44];
} cw_gpu_wait;

/* The types of a graph's handle. */
enum { CW_GRAPH, CW_EXECUTABLE };

typedef void* (*cw_thread_body)(void*);

/* The front's side. */
typedef struct {
  size_t size;
  int version;
  size_t (*take)(cw_record* buffer, size_t capacity);
  void (*note_idle)(void);
  cw_context_info (*context)(int index);
  void (*recycle)(int context, const uintptr_t* marks, size_t n);
  void (*refuse)(collwatchGroup group);
  void (*turn_off)(void);
  void (*set_error)(const char* message);
  void (*doze)(int64_t nanoseconds);
  int (*run_drain_hook)(collwatchDrainHook hook, void* user, int64_t timeoutMs);
  void (*start_thread)(cw_thread_body body, void* argument);
  /* Follows a refusal of memory, before it is asked for again. */
  void (*make_room)(size_t bytes);
  /* NULL, and read atomically, until threads or memory have run out. */
  const char* const* shortage;
  void (*print)(const char* text, size_t length);
  /* NULL unless this is the preload. */
  const cw_gpu_wait* gpu_waits;
  collwatchGroup (*group_of_comm)(uintptr_t comm);
  /* Nonzero, and read atomically, once the PyTorch adapter is on. */
  const int* has_adapter;
  /* Where the library is, and with it the helper. */
  const char* folder;
  /* Set atomically once the process is being ended. */
  int* ending;
} cw_front;

#endif
