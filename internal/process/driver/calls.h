/* Calls through function pointers, which cgo cannot make. Results come back by value,
 * since a pointer argument would make Go allocate. */
#ifndef COLLWATCH_DRIVER_CALLS_H_
#define COLLWATCH_DRIVER_CALLS_H_

#include "table.h"

typedef struct {
  int result;
  uint64_t value;
} cw_value;

/* Returns NULL once cw_table is filled in, else the name of what is missing. */
const char* cw_load_cuda(void);
extern cw_cuda cw_table;

typedef struct {
  char text[32];
} cw_bus_id;

cw_bus_id cw_bus_id_of(int device);
const char* cw_error_name(int result);
cw_value cw_enter(uintptr_t context, uint64_t id);
void cw_leave(int mode);
int cw_query(uintptr_t event);
cw_value cw_new_event(void);
cw_value cw_load_kernel(const char* ptx, const char* name);
cw_value cw_pin(void* memory, size_t length);
cw_capture_info cw_capture_of(uintptr_t stream);
int cw_launch(uintptr_t stream, uintptr_t kernel, uint64_t counter);
cw_value cw_add_node(uintptr_t graph, const uintptr_t* after, size_t n, uintptr_t kernel, uint64_t counter);
int cw_link(uintptr_t graph, const uintptr_t* from, const uintptr_t* to, size_t n);
int cw_unlink(uintptr_t graph, const uintptr_t* from, const uintptr_t* to, size_t n);
cw_value cw_node_type(uintptr_t node);
/* With NULL arrays, these two count. */
cw_value cw_nodes(uintptr_t graph, uintptr_t* nodes, size_t n);
cw_value cw_edges(uintptr_t graph, uintptr_t* from, uintptr_t* to, uint64_t* data, size_t n);
int cw_flag_on_death(uintptr_t graph, uint64_t* flag);

/* Returns a symbol of the NCCL that the host has loaded, or 0. */
uintptr_t cw_nccl_symbol(const char* name);
cw_value cw_nccl_async_error(uintptr_t function, uintptr_t comm);
const char* cw_nccl_error_string(uintptr_t function, int result);
const char* cw_nccl_last_error(uintptr_t function);
int cw_nccl_abort(uintptr_t function, uintptr_t comm);
int cw_nccl_revoke(uintptr_t function, uintptr_t comm);

#endif
