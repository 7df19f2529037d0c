// Building graphs.
#include "cuda/graph.h"

#include <algorithm>

#include "cuda/kernel.h"

namespace sim {
namespace {

Handles<CUgraph, Graph>& graphs() { return immortal<Handles<CUgraph, Graph>>(); }
Handles<CUgraphNode, Node>& allNodes() { return immortal<Handles<CUgraphNode, Node>>(); }

void addEdge(CUgraphNode from, CUgraphNode to) {
  nodeOf(from).dependents.push_back(to);
  nodeOf(to).dependencies.push_back(from);
}

void removeEdge(CUgraphNode from, CUgraphNode to) {
  const auto erase = [](std::vector<CUgraphNode>& nodes, CUgraphNode node) {
    nodes.erase(std::remove(nodes.begin(), nodes.end(), node), nodes.end());
  };
  erase(nodeOf(from).dependents, to);
  erase(nodeOf(to).dependencies, from);
}

bool linked(CUgraphNode from, CUgraphNode to) {
  const auto& dependencies = nodeOf(to).dependencies;
  return std::find(dependencies.begin(), dependencies.end(), from) != dependencies.end();
}

CUresult changeEdges(const char* name, CUgraph handle, const CUgraphNode* from,
                     const CUgraphNode* to, size_t count, void (*change)(CUgraphNode, CUgraphNode)) {
  return call(name, [&] {
    const Graph& graph = graphOf(handle);
    require(count == 0 || (from != nullptr && to != nullptr));
    for (size_t i = 0; i < count; ++i) {
      const CUgraphNode ends[] = {from[i], to[i]};
      nodesIn(graph, ends, 2);
      require(linked(from[i], to[i]) == (change == removeEdge));
      change(from[i], to[i]);
    }
  });
}

template <class MakeStep>
CUresult addByHand(const char* name, CUgraphNode* node, CUgraph handle,
                   const CUgraphNode* dependencies, size_t count, MakeStep makeStep) {
  return call(name, [&] {
    require(node != nullptr);
    Graph& graph = graphOf(handle);
    *node = addNode(graph, makeStep(), nodesIn(graph, dependencies, count));
  });
}

Step kernelStep(const CUDA_KERNEL_NODE_PARAMS_v1& params) {
  Context& context = currentContext();
  const LaunchShape shape{params.gridDimX,  params.gridDimY,  params.gridDimZ,
                          params.blockDimX, params.blockDimY, params.blockDimZ};
  return {CU_GRAPH_NODE_TYPE_KERNEL, &context,
          kernelAction(context, params.func, shape, params.kernelParams), nullptr};
}

}  // namespace

CUgraph makeGraph() { return graphs().add(std::make_shared<Graph>()); }

void destroyGraph(CUgraph handle) {
  for (CUgraphNode node : graphOf(handle).nodes) allNodes().remove(node);
  graphs().remove(handle);
}

Graph& graphOf(CUgraph handle) { return *lookUp(graphs(), handle, CUDA_ERROR_INVALID_VALUE); }
Node& nodeOf(CUgraphNode handle) { return *lookUp(allNodes(), handle, CUDA_ERROR_INVALID_VALUE); }

std::vector<CUgraphNode> nodesIn(const Graph& graph, const CUgraphNode* nodes, size_t count) {
  require(count == 0 || nodes != nullptr);
  for (size_t i = 0; i < count; ++i) {
    require(nodeOf(nodes[i]).graph == &graph && std::find(nodes, nodes + i, nodes[i]) == nodes + i);
  }
  return {nodes, nodes + count};
}

CUgraphNode addNode(Graph& graph, Step step, const std::vector<CUgraphNode>& dependencies) {
  const CUgraphNode node = allNodes().add(
      std::make_shared<Node>(Node{&graph, graph.nodes.size(), std::move(step), {}, {}}));
  graph.nodes.push_back(node);
  for (CUgraphNode dependency : dependencies) addEdge(dependency, node);
  return node;
}

size_t liveGraphs() { return graphs().size(); }

}  // namespace sim

using namespace sim;

CUresult cuGraphClone(CUgraph* handle, CUgraph originalHandle) {
  return call(__func__, [&] {
    require(handle != nullptr);
    const Graph& original = graphOf(originalHandle);
    *handle = makeGraph();
    Graph& clone = graphOf(*handle);
    clone.userReferences = original.userReferences;
    for (CUgraphNode node : original.nodes) addNode(clone, nodeOf(node).step, {});
    for (CUgraphNode node : original.nodes) {
      for (CUgraphNode dependency : nodeOf(node).dependencies) {
        addEdge(clone.nodes[nodeOf(dependency).index], clone.nodes[nodeOf(node).index]);
      }
    }
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return call(__func__, [&] {
    require(!graphOf(graph).beingCaptured, CUDA_ERROR_ILLEGAL_STATE);
    destroyGraph(graph);
  });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS_v1* params) {
  return addByHand(__func__, node, graph, dependencies, count,
                   [&] { return kernelStep(deref(params)); });
}

CUresult cuGraphAddHostNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                            size_t count, const CUDA_HOST_NODE_PARAMS* params) {
  return addByHand(__func__, node, graph, dependencies, count, [&] {
    const CUDA_HOST_NODE_PARAMS& host = deref(params);
    return Step{CU_GRAPH_NODE_TYPE_HOST, nullptr, hostAction(host.fn, host.userData), nullptr};
  });
}

CUresult cuGraphAddEventRecordNode(CUgraphNode* node, CUgraph graph,
                                   const CUgraphNode* dependencies, size_t count, CUevent event) {
  return addByHand(__func__, node, graph, dependencies, count, [&] {
    return Step{CU_GRAPH_NODE_TYPE_EVENT_RECORD, nullptr, nullptr, eventOf(event)};
  });
}

CUresult cuGraphAddEventWaitNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                 size_t count, CUevent event) {
  return addByHand(__func__, node, graph, dependencies, count, [&] {
    return Step{CU_GRAPH_NODE_TYPE_WAIT_EVENT, nullptr, nullptr, eventOf(event)};
  });
}

CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                size_t count) {
  return changeEdges(__func__, graph, from, to, count, addEdge);
}

CUresult cuGraphRemoveDependencies(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                   size_t count) {
  return changeEdges(__func__, graph, from, to, count, removeEdge);
}
