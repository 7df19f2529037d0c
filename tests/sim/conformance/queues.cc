// What makes one stream wait for another, through the hardware queues that they share.
#include <sys/mman.h>

#include <functional>
#include <future>

#include "conformance/kernels.h"
#include "conformance/suites.h"

namespace {

using Step = std::function<void(CUstream)>;

int connections() {
  const char* setting = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
  return setting == nullptr ? 8 : std::atoi(setting);
}

Step recordEvent(unsigned flags) {
  return [flags](CUstream stream) {
    CUevent event;
    MUST(cuEventCreate(&event, flags));
    MUST(cuEventRecord(event, stream));
    cuEventQuery(event);
  };
}

Step each(std::vector<Step> steps) {
  return [steps](CUstream stream) {
    for (const Step& step : steps) step(stream);
  };
}

class Queues {
 public:
  Queues() {
    for (CUstream& stream : waiters_) stream = newStream();
    for (CUstream& stream : others_) stream = newStream();
  }

  // Whether other streams stand still, once `submit` has left a kernel waiting on each of `count` streams.
  bool hold(int count, const Step& submit) {
    gate_.set(0);
    passed_.set(0);
    for (int i = 0; i < count; ++i) submit(waiters_[i]);
    for (CUstream stream : others_) launch(mark, passed_.pointer, stream);
    for (int i = 0; i < 4 && passed_.get() < others_.size(); ++i) settle();
    const bool held = passed_.get() < others_.size();
    gate_.set(1);
    MUST(cuCtxSynchronize());
    return held;
  }

  // Whether a call on the host lasts as long as a waiting kernel does, or leaves other streams standing still.
  bool waitsForAKernel(const std::function<void()>& call) {
    std::future<void> done;
    bool blocked = false;
    const bool held = hold(1, [&](CUstream stream) {
      wait(stream);
      done = std::async(std::launch::async, [&] { useGpu(), call(); });
      if ((blocked = done.wait_for(std::chrono::seconds(3)) != std::future_status::ready)) gate_.set(1);
    });
    return blocked || held;
  }

  void wait(CUstream stream) const { launch(spin, gate_.pointer, stream); }
  void count(CUstream stream) const { launch(mark, counter_.pointer, stream); }

 private:
  Word gate_, passed_, counter_;
  std::vector<CUstream> waiters_{32}, others_{40};
};

void checkMarks(Queues& queues) {
  const int all = connections();
  const Step timed = recordEvent(CU_EVENT_DEFAULT), untimed = recordEvent(CU_EVENT_DISABLE_TIMING);
  const Step wait = [&](CUstream s) { queues.wait(s); }, count = [&](CUstream s) { queues.count(s); };
  expect("waiting kernels hold up others", queues.hold(all, wait), false);
  expect("with untimed events around", queues.hold(all, each({untimed, wait, untimed})), false);
  expect("with a timed event and a kernel before", queues.hold(all, each({timed, count, wait})), false);
  expect("with a timed event behind, in every queue", queues.hold(all, each({wait, timed})), true);
  expect("with a kernel behind, in every queue", queues.hold(all, each({wait, count})), true);
}

// Whether other streams stand still during replays in every queue. `edit` gets each captured graph.
bool replaysHold(Queues& queues, const Step& body, const std::function<void(CUgraph)>& edit = [](CUgraph) {}) {
  const CUstream capturing = newStream();
  std::vector<CUgraphExec> execs(connections());
  for (CUgraphExec& exec : execs) {
    const CUgraph graph = captured(capturing, [&] { body(capturing); });
    edit(graph);
    exec = instantiate(graph);
  }
  size_t next = 0;
  const Step untimed = recordEvent(CU_EVENT_DISABLE_TIMING);
  return queues.hold(connections(), [&](CUstream stream) {
    untimed(stream);
    MUST(cuGraphLaunch(execs[next++], stream));
    untimed(stream);
  });
}

void checkReplays(Queues& queues) {
  const Floats source(1);
  const Word copied;
  const Step wait = [&](CUstream s) { queues.wait(s); }, count = [&](CUstream s) { queues.count(s); };
  const Step copy = [&](CUstream s) { MUST(cuMemcpyDtoHAsync_v2(copied.pointer, source.address, sizeof(float), s)); };
  expect("replays with kernels around hold up others", replaysHold(queues, each({count, wait, count})), false);
  expect("with a copy behind", replaysHold(queues, each({wait, copy})), false);
  expect("with a kernel behind that copy", replaysHold(queues, each({wait, copy, count})), true);
  expect("with a user object", replaysHold(queues, wait, [](CUgraph graph) {
    CUuserObject object;
    MUST(cuUserObjectCreate(&object, graph, [](void*) {}, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    MUST(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
  }), true);
}

void checkHostCalls(Queues& queues) {
  expect("making events waits", queues.waitsForAKernel([] {
    CUevent event;
    for (int i = 0; i < 200000; ++i) MUST(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  }), false);
  expect("pinning memory waits", queues.waitsForAKernel([] {
    constexpr size_t size = 128 << 10;
    constexpr unsigned portableAndMapped = 3;
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(cuMemHostRegister_v2(memory, size, portableAndMapped));
  }), false);
  expect("loading a kernel waits", queues.waitsForAKernel([] {
    CUmodule module;
    CUfunction function;
    MUST(cuModuleLoadData(&module, kPtx));
    MUST(cuModuleGetFunction(&function, module, "collwatch_mark"));
  }), true);
}

}  // namespace

void checkQueues() {
  loadKernels();
  Queues queues;
  checkMarks(queues);
  checkReplays(queues);
  checkHostCalls(queues);
}
