// A kernel that counts and one that waits, each in a word of pinned memory.
#pragma once

#include "conformance/gpu.h"

inline constexpr char kPtx[] = R"(
.version 7.0
.target sm_70
.address_size 64

.visible .entry collwatch_mark(.param .u64 counter) {
  .reg .u64 %address, %old;
  ld.param.u64 %address, [counter];
  atom.sys.add.u64 %old, [%address], 1;
  ret;
}

.visible .entry test_spin(.param .u64 flag) {
  .reg .u64 %address;
  .reg .u32 %value;
  .reg .pred %unset;
  ld.param.u64 %address, [flag];
again:
  ld.volatile.u32 %value, [%address];
  setp.eq.u32 %unset, %value, 0;
  @%unset bra again;
  ret;
}
)";

// A word of pinned memory, which host and kernels share.
struct Word {
  Word() {
    MUST(cuMemHostAlloc(&pointer, sizeof(uint64_t), CU_MEMHOSTALLOC_DEVICEMAP));
    set(0);
  }
  uint64_t get() const { return __atomic_load_n(static_cast<uint64_t*>(pointer), __ATOMIC_SEQ_CST); }
  void set(uint64_t value) { __atomic_store_n(static_cast<uint64_t*>(pointer), value, __ATOMIC_SEQ_CST); }

  void* pointer = nullptr;
};

inline CUfunction mark, spin;

inline void launch(CUfunction kernel, void* pointer, CUstream stream) {
  void* arguments[] = {&pointer};
  MUST(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
}

inline void loadKernels() {
  CUmodule module;
  MUST(cuModuleLoadData(&module, kPtx));
  MUST(cuModuleGetFunction(&mark, module, "collwatch_mark"));
  MUST(cuModuleGetFunction(&spin, module, "test_spin"));
  // A first launch may wait for the device, which must not happen beside a spin.
  Word word;
  launch(mark, word.pointer, nullptr);
  launch(spin, word.pointer, nullptr);
  MUST(cuCtxSynchronize());
}
