// Forks, hand-added nodes, user objects and faults.
#include <atomic>

#include "conformance/kernels.h"
#include "conformance/suites.h"

namespace {

void checkUnjoinedStream() {
  const CUstream origin = newStream(), side = newStream();
  Word counter;
  MUST(cuStreamBeginCapture_v2(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
  MUST(cuStreamWaitEvent(side, recordedEvent(origin), 0));
  launch(mark, counter.pointer, side);
  CUgraph graph;
  expect("a forked stream must join", cuStreamEndCapture(origin, &graph),
         CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
}

void checkParallelBranches() {
  const CUstream origin = newStream(), side = newStream();
  Word flag, afterSpin, beside;
  const CUgraph graph = captured(origin, [&] {
    MUST(cuStreamWaitEvent(side, recordedEvent(origin), 0));
    launch(spin, flag.pointer, origin);
    launch(mark, afterSpin.pointer, origin);
    launch(mark, beside.pointer, side);
    MUST(cuStreamWaitEvent(origin, recordedEvent(side), 0));
  });
  MUST(cuGraphLaunch(instantiate(graph), origin));
  expect("a branch runs beside a stuck one", eventually([&] { return beside.get() == 1; }), true);
  expect("the stuck branch waits", afterSpin.get(), 0);
  expect("so does the stream", cuStreamQuery(origin), CUDA_ERROR_NOT_READY);
  flag.set(1);
  MUST(cuStreamSynchronize(origin));
  expect("the released branch ends", afterSpin.get(), 1);
}

void checkHandAddedLeaf() {
  const CUstream stream = newStream();
  Word inLine, leaf;
  const CUgraph graph = captured(stream, [&] {
    launch(mark, inLine.pointer, stream);
    CUstreamCaptureStatus status;
    CUgraph growing;
    const CUgraphNode* tail;
    size_t count;
    MUST(cuStreamGetCaptureInfo_v2(stream, &status, nullptr, &growing, &tail, &count));
    void* arguments[] = {&leaf.pointer};
    const CUDA_KERNEL_NODE_PARAMS_v1 params{mark, 1, 1, 1, 1, 1, 1, 0, arguments, nullptr};
    CUgraphNode node;
    MUST(cuGraphAddKernelNode(&node, growing, tail, count, &params));
    launch(mark, inLine.pointer, stream);
  });
  const CUgraphExec exec = instantiate(graph);
  for (int replay = 0; replay < 3; ++replay) MUST(cuGraphLaunch(exec, stream));
  MUST(cuStreamSynchronize(stream));
  expect("a hand-added leaf runs in each replay", leaf.get(), 3);
  expect("as do the captured kernels", inLine.get(), 6);
}

// Returns a flag that the object's destructor sets.
std::atomic<bool>& attachUserObject(CUgraph graph) {
  auto* destroyed = new std::atomic<bool>(false);
  CUuserObject object;
  MUST(cuUserObjectCreate(
      &object, destroyed, [](void* flag) { *static_cast<std::atomic<bool>*>(flag) = true; }, 1,
      CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
  MUST(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
  return *destroyed;
}

void checkUserObject() {
  const CUstream stream = newStream();
  Word flag;
  const CUgraph graph = captured(stream, [&] { launch(spin, flag.pointer, stream); });
  const auto& destroyed = attachUserObject(graph);
  const auto expectAlive = [&](const char* why) {
    settle();
    expect(why, destroyed.load(), false);
  };
  CUgraph clone;
  MUST(cuGraphClone(&clone, graph));
  MUST(cuGraphDestroy(graph));
  expectAlive("a clone holds a user object");
  const CUgraphExec exec = instantiate(clone);
  MUST(cuGraphDestroy(clone));
  expectAlive("an exec holds a user object");
  MUST(cuGraphLaunch(exec, stream));
  std::thread destroyer([&] {
    useGpu();
    MUST(cuGraphExecDestroy(exec));
  });
  expectAlive("a launch in flight holds a user object");
  flag.set(1);
  destroyer.join();
  MUST(cuCtxSynchronize());
  expect("the last reference ends it", eventually([&] { return destroyed.load(); }), true);
}

void checkExecUpdate() {
  const CUstream stream = newStream();
  Word before, after;
  const CUgraph first = captured(stream, [&] { launch(mark, before.pointer, stream); });
  const CUgraph second = captured(stream, [&] { launch(mark, after.pointer, stream); });
  const auto& destroyed = attachUserObject(second);
  const CUgraphExec exec = instantiate(first);
  CUgraphExecUpdateResultInfo info;
  MUST(cuGraphExecUpdate_v2(exec, second, &info));
  MUST(cuGraphDestroy(second));
  MUST(cuGraphLaunch(exec, stream));
  MUST(cuStreamSynchronize(stream));
  settle();
  expect("an updated exec drops the old arguments", before.get(), 0);
  expect("and uses the new", after.get(), 1);
  expect("and holds the new graph's user object", destroyed.load(), false);
}

// Ruins the context, so it comes last.
void checkStickyFault() {
  const CUstream stream = newStream();
  const CUevent earlier = recordedEvent(stream);
  launch(mark, nullptr, stream);
  expect("a bad address is a fault", cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
  expect("which later calls return", cuEventQuery(earlier), CUDA_ERROR_ILLEGAL_ADDRESS);
}

}  // namespace

void checkGraphs() {
  loadKernels();
  checkUnjoinedStream();
  checkParallelBranches();
  checkHandAddedLeaf();
  checkUserObject();
  checkExecUpdate();
  checkStickyFault();
}
