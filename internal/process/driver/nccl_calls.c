#define _GNU_SOURCE
#include <dlfcn.h>

#include "calls.h"

uintptr_t cw_nccl_symbol(const char* name) {
  void* symbol = dlsym(RTLD_DEFAULT, name);
  if (symbol) return (uintptr_t)symbol;
  void* library = dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD);
  return library ? (uintptr_t)dlsym(library, name) : 0;
}

cw_value cw_nccl_async_error(uintptr_t function, uintptr_t comm) {
  int error = 0;
  int result = ((int (*)(void*, int*))function)((void*)comm, &error);
  return (cw_value){result, (uint64_t)error};
}

const char* cw_nccl_error_string(uintptr_t function, int result) { return ((const char* (*)(int))function)(result); }

const char* cw_nccl_last_error(uintptr_t function) { return ((const char* (*)(void*))function)(NULL); }

int cw_nccl_abort(uintptr_t function, uintptr_t comm) { return ((int (*)(void*))function)((void*)comm); }

int cw_nccl_revoke(uintptr_t function, uintptr_t comm) { return ((int (*)(void*, int))function)((void*)comm, 0); }
