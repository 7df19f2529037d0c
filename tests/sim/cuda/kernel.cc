// Modules and kernels. PTX is not run: kernels are known by their entry names.
#include "cuda/kernel.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <sstream>
#include <string>

#include "common/driver_extras.h"
#include "cuda/core_dump.h"
#include "cuda/memory.h"
#include "cuda/stream.h"

namespace sim {
namespace {

using namespace std::chrono_literals;
constexpr CUgraphNodeType kKernel = CU_GRAPH_NODE_TYPE_KERNEL;

template <class T>
T argument(void** arguments, int index) {
  require(arguments != nullptr && arguments[index] != nullptr);
  T value;
  std::memcpy(&value, arguments[index], sizeof value);
  return value;
}

bool mayTouch(Context& context, const void* pointer, size_t bytes) {
  if (isMapped(pointer, bytes)) return true;
  raiseFault(context, CUDA_ERROR_ILLEGAL_ADDRESS);
  return false;
}

ActionPtr markKernel(void** arguments) {
  return quickAction(kKernel, [counter = argument<uint64_t*>(arguments, 0)](Context& context) {
    if (mayTouch(context, counter, sizeof *counter)) __atomic_fetch_add(counter, 1, __ATOMIC_SEQ_CST);
  });
}

ActionPtr timedMarkKernel(void** arguments) {
  return quickAction(kKernel, [counter = argument<uint64_t*>(arguments, 0)](Context& context) {
    if (counter == nullptr) return trap(context);
    if (!mayTouch(context, counter, sizeof *counter)) return;
    static std::atomic<uint32_t> last[16384];
    const uint32_t now = std::chrono::steady_clock::now().time_since_epoch() / 1024ns;
    const uint32_t before = last[reinterpret_cast<uintptr_t>(counter) / 32 % std::size(last)].exchange(now);
    __atomic_fetch_add(counter, uint64_t{now - before} << 32 | 1, __ATOMIC_SEQ_CST);
  });
}

ActionPtr addKernel(void** arguments) {
  const auto data = argument<float*>(arguments, 0);
  const auto value = argument<float>(arguments, 1);
  const auto count = argument<uint32_t>(arguments, 2);
  return quickAction(kKernel, [=](Context& context) {
    if (count == 0 || !mayTouch(context, data, count * sizeof *data)) return;
    std::for_each(data, data + count, [=](float& element) { element += value; });
  });
}

ActionPtr faultKernel(void**) {
  return quickAction(kKernel,
                     [](Context& context) { raiseFault(context, CUDA_ERROR_ILLEGAL_ADDRESS); });
}

// Nothing announces a store to the flag, so this polls, ever more slowly.
ActionPtr spinKernel(void** arguments) {
  return blockingAction(kKernel, [flag = argument<uint32_t*>(arguments, 0)](Context& context) {
    const auto isOver = [&] {
      const std::lock_guard lock(driverMutex());
      return context.fault != CUDA_SUCCESS || !mayTouch(context, flag, sizeof *flag) ||
             __atomic_load_n(flag, __ATOMIC_ACQUIRE) != 0;
    };
    for (auto pause = 20us; !isOver(); pause = std::min(pause + pause / 8, 2000us)) {
      std::this_thread::sleep_for(pause);
    }
  });
}

ActionPtr sleepKernel(void** arguments) {
  const std::chrono::nanoseconds duration(argument<uint64_t>(arguments, 0));
  return blockingAction(kKernel, [=](Context& context) {
    using Clock = std::chrono::steady_clock;
    const auto end = Clock::now() + duration;
    while (context.fault == CUDA_SUCCESS && Clock::now() < end) {
      std::this_thread::sleep_until(std::min<Clock::time_point>(end, Clock::now() + 100ms));
    }
  });
}

using Kernel = ActionPtr (*)(void** arguments);

Kernel kernelNamed(const std::string& name, const void* ptx) {
  if (name == "collwatch_mark")
    return std::strstr(static_cast<const char*>(ptx), "%globaltimer") ? timedMarkKernel : markKernel;
  if (name == "test_add") return addKernel;
  if (name == "test_fault") return faultKernel;
  if (name == "test_spin") return spinKernel;
  if (name == "test_sleep") return sleepKernel;
  return nullptr;
}

struct Function {
  Context* context;
  Kernel kernel;
};
using Module = std::map<std::string, CUfunction>;

Handles<CUmodule, Module>& modules() { return immortal<Handles<CUmodule, Module>>(); }
Handles<CUfunction, Function>& functions() { return immortal<Handles<CUfunction, Function>>(); }

std::vector<std::string> entryNames(const char* ptx) {
  std::vector<std::string> names;
  std::istringstream words(ptx);
  for (std::string word; words >> word;) {
    if (word == ".entry" && words >> word) names.push_back(word.substr(0, word.find('(')));
  }
  return names;
}

}  // namespace

ActionPtr kernelAction(const Context& context, CUfunction handle, const LaunchShape& shape,
                       void** arguments) {
  const Function& function = *lookUp(functions(), handle);
  require(function.context == &context, CUDA_ERROR_INVALID_HANDLE);
  require(std::count(shape.begin(), shape.end(), 0) == 0);
  require(function.kernel != nullptr, CUDA_ERROR_NOT_SUPPORTED);
  return function.kernel(arguments);
}

size_t liveModules() { return modules().size(); }

}  // namespace sim

using namespace sim;

CUresult cuModuleLoadData(CUmodule* handle, const void* image) {
  return call(__func__, [&] {
    require(handle != nullptr && image != nullptr);
    Context& context = currentContext();
    const auto names = entryNames(static_cast<const char*>(image));
    require(!names.empty(), CUDA_ERROR_INVALID_IMAGE);
    synchronize(context);
    auto module = std::make_shared<Module>();
    for (const std::string& name : names) {
      (*module)[name] =
          functions().add(std::make_shared<Function>(Function{&context, kernelNamed(name, image)}));
    }
    *handle = modules().add(std::move(module));
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return call(__func__, [&] {
    const Module& module = *lookUp(modules(), handle);
    const auto found = module.find(&deref(name));
    require(found != module.end(), CUDA_ERROR_NOT_FOUND);
    deref(function) = found->second;
  });
}

CUresult cuFuncLoad(CUfunction function) {
  return call(__func__, [&] { healthy(*lookUp(functions(), function)->context); });
}

CUresult cuLaunchKernel(CUfunction function, unsigned int gridX, unsigned int gridY,
                        unsigned int gridZ, unsigned int blockX, unsigned int blockY,
                        unsigned int blockZ, unsigned int, CUstream handle, void** kernelParams,
                        void** extra) {
  return call(__func__, [&] {
    require(extra == nullptr, CUDA_ERROR_NOT_SUPPORTED);
    const StreamPtr stream = streamOf(handle);
    const LaunchShape shape{gridX, gridY, gridZ, blockX, blockY, blockZ};
    launch(*stream, kernelAction(*stream->context, function, shape, kernelParams));
  });
}

CUresult simLaunchNativeKernel(CUstream stream, const NativeKernel& kernel) {
  return call(__func__, [&] {
    launch(*streamOf(stream),
           blockingAction(kKernel, [kernel](Context& context) { kernel(context.fault); }));
  });
}
