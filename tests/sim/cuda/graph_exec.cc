// Instantiating, updating and launching graphs.
#include <algorithm>

#include "cuda/capture.h"
#include "cuda/graph.h"

namespace sim {
namespace {

// A frozen copy of a graph, shared by an exec and its launches in flight.
struct Program {
  struct Entry {
    Step step;
    std::vector<size_t> dependencies;
    bool isLeaf;
  };
  std::vector<Entry> entries;
  std::vector<size_t> order;  // dependencies first
  UserReferences userReferences;
};

struct Exec {
  std::shared_ptr<const Program> program;
  TaskPtr lastLaunch;
};

Handles<CUgraphExec, Exec>& execs() { return immortal<Handles<CUgraphExec, Exec>>(); }

std::shared_ptr<Exec> execOf(CUgraphExec handle) {
  return lookUp(execs(), handle, CUDA_ERROR_INVALID_VALUE);
}

std::vector<size_t> topologicalOrder(const Graph& graph) {
  std::vector<size_t> order, unmet;
  for (CUgraphNode node : graph.nodes) {
    unmet.push_back(nodeOf(node).dependencies.size());
    if (unmet.back() == 0) order.push_back(nodeOf(node).index);
  }
  for (size_t next = 0; next < order.size(); ++next) {
    for (CUgraphNode dependent : nodeOf(graph.nodes[order[next]]).dependents) {
      const size_t index = nodeOf(dependent).index;
      if (--unmet[index] == 0) order.push_back(index);
    }
  }
  const bool hasCycle = order.size() < graph.nodes.size();
  require(!hasCycle);
  return order;
}

std::shared_ptr<const Program> compile(const Graph& graph) {
  auto program = std::make_shared<Program>();
  program->order = topologicalOrder(graph);
  program->userReferences = graph.userReferences;
  for (CUgraphNode handle : graph.nodes) {
    const Node& node = nodeOf(handle);
    Program::Entry entry{node.step, {}, node.dependents.empty()};
    for (CUgraphNode dependency : node.dependencies) {
      entry.dependencies.push_back(nodeOf(dependency).index);
    }
    program->entries.push_back(std::move(entry));
  }
  return program;
}

CUgraphExecUpdateResult compare(const Program& before, const Program& after) {
  if (before.entries.size() != after.entries.size()) {
    return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
  }
  for (size_t i = 0; i < before.entries.size(); ++i) {
    const Program::Entry &old = before.entries[i], &updated = after.entries[i];
    if (old.dependencies != updated.dependencies) return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
    if (old.step.type != updated.step.type) return CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED;
  }
  return CU_GRAPH_EXEC_UPDATE_SUCCESS;
}

// Kernels follow each other with no help from the connection, but one behind another sort of node waits in it.
bool waitsInConnection(const Program& program, const Program::Entry& entry) {
  const auto isKernel = [&](size_t index) { return program.entries[index].step.type == CU_GRAPH_NODE_TYPE_KERNEL; };
  return entry.step.type == CU_GRAPH_NODE_TYPE_KERNEL &&
         !std::all_of(entry.dependencies.begin(), entry.dependencies.end(), isKernel);
}

// Puts a task for every node between `begin` and `end`. `taken` follows what the connection waits for.
// None of the three is yet submitted.
void expand(const Program& program, const TaskPtr& begin, const TaskPtr& end, const TaskPtr& taken) {
  std::vector<TaskPtr> tasks(program.entries.size());
  for (const size_t index : program.order) {
    const auto& [step, dependencies, isLeaf] = program.entries[index];
    const TaskPtr& task = tasks[index] =
        makeTask(step.context != nullptr ? *step.context : *begin->context, step.action);
    if (dependencies.empty()) runAfter(task, begin);
    for (const size_t dependency : dependencies) runAfter(task, tasks[dependency]);
    if (waitsInConnection(program, program.entries[index])) {
      for (const size_t dependency : dependencies) runAfter(taken, tasks[dependency]);
    }
    if (step.type == CU_GRAPH_NODE_TYPE_WAIT_EVENT) runAfter(task, step.event->task);
    if (step.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) step.event->recordAt(task);
    if (isLeaf) runAfter(end, task);
  }
}

void launchExec(Exec& exec, Stream& stream) {
  const TaskPtr begin = makeTask(*stream.context), end = makeTask(*stream.context);
  appendCommand(stream, begin);
  runAfter(begin, exec.lastLaunch);  // an exec never overlaps itself
  append(stream, end);
  const TaskPtr taken = makeTask(*stream.context);
  // The connection tells the host when a user object is no longer in use.
  runAfter(taken, exec.program->userReferences.empty() ? begin : end);
  expand(*exec.program, begin, end, taken);
  *stream.connection = {taken, end};
  end->held = exec.program;
  exec.lastLaunch = end;
  stream.launches.push_back(end);
  submit(begin);
}

}  // namespace

size_t liveExecs() { return execs().size(); }

}  // namespace sim

using namespace sim;

CUresult cuGraphInstantiateWithFlags(CUgraphExec* exec, CUgraph graph, unsigned long long) {
  return call(__func__, [&] {
    require(exec != nullptr);
    currentContext();
    *exec = execs().add(std::make_shared<Exec>(Exec{compile(graphOf(graph)), nullptr}));
  });
}

CUresult cuGraphLaunch(CUgraphExec execHandle, CUstream streamHandle) {
  return call(__func__, [&] {
    const auto exec = execOf(execHandle);
    const StreamPtr stream = streamOf(streamHandle);
    if (stream->capture != nullptr) {
      breakCapture(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
    awaitRoom(*stream);
    launchExec(*exec, *stream);
  });
}

CUresult cuGraphExecUpdate_v2(CUgraphExec handle, CUgraph graph, CUgraphExecUpdateResultInfo* info) {
  return call(__func__, [&] {
    const auto exec = execOf(handle);
    auto program = compile(graphOf(graph));
    deref(info) = {compare(*exec->program, *program), nullptr, nullptr};
    require(info->result == CU_GRAPH_EXEC_UPDATE_SUCCESS, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
    exec->program = std::move(program);
  });
}

CUresult cuGraphExecDestroy(CUgraphExec exec) {
  return call(__func__, [&] {
    execOf(exec);
    execs().remove(exec);
  });
}
