// Reading graphs.
#include <algorithm>

#include "cuda/graph.h"

namespace sim {
namespace {

// With no array, gives the number of nodes; with one, fills it and pads it with nulls.
void copyOut(const std::vector<CUgraphNode>& nodes, CUgraphNode* array, CUgraphEdgeData* edgeData,
             size_t* count) {
  const size_t capacity = deref(count);
  *count = array == nullptr ? nodes.size() : std::min(capacity, nodes.size());
  if (array == nullptr) return;
  std::fill_n(array, capacity, nullptr);
  std::copy_n(nodes.begin(), *count, array);
  if (edgeData != nullptr) std::fill_n(edgeData, capacity, CUgraphEdgeData{});
}

void copyEdges(const Graph& graph, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* edgeData,
               size_t* count) {
  require((from == nullptr) == (to == nullptr));
  std::vector<CUgraphNode> sources, targets;
  for (CUgraphNode node : graph.nodes) {
    const auto& dependencies = nodeOf(node).dependencies;
    sources.insert(sources.end(), dependencies.begin(), dependencies.end());
    targets.resize(sources.size(), node);
  }
  size_t capacity = deref(count);
  copyOut(sources, from, edgeData, &capacity);
  copyOut(targets, to, nullptr, count);
}

}  // namespace
}  // namespace sim

using namespace sim;

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return call(__func__, [&] { copyOut(graphOf(graph).nodes, nodes, nullptr, count); });
}

CUresult cuGraphGetEdges(CUgraph graph, CUgraphNode* from, CUgraphNode* to, size_t* count) {
  return call(__func__, [&] { copyEdges(graphOf(graph), from, to, nullptr, count); });
}

CUresult cuGraphGetEdges_v2(CUgraph graph, CUgraphNode* from, CUgraphNode* to,
                            CUgraphEdgeData* edgeData, size_t* count) {
  return call(__func__, [&] { copyEdges(graphOf(graph), from, to, edgeData, count); });
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  return call(__func__, [&] { deref(type) = nodeOf(node).step.type; });
}
