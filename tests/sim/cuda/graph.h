#pragma once

#include "cuda/event.h"

namespace sim {

struct Graph;
struct UserObject;

// What a node does at each launch.
struct Step {
  CUgraphNodeType type;
  Context* context;  // null: that of the launching stream
  ActionPtr action;
  EventPtr event;  // to record or to wait for
};

struct Node {
  Graph* graph;
  size_t index;  // in the graph's nodes
  Step step;
  std::vector<CUgraphNode> dependencies, dependents;
};

// Each copy is one reference, and the last one to go runs the object's destructor.
using UserReferences = std::vector<std::shared_ptr<UserObject>>;

struct Graph {
  std::vector<CUgraphNode> nodes;
  UserReferences userReferences;
  bool beingCaptured = false;
};

CUgraph makeGraph();
void destroyGraph(CUgraph handle);
Graph& graphOf(CUgraph handle);
Node& nodeOf(CUgraphNode handle);

// Checks that an array holds distinct nodes of the graph.
std::vector<CUgraphNode> nodesIn(const Graph& graph, const CUgraphNode* nodes, size_t count);
CUgraphNode addNode(Graph& graph, Step step, const std::vector<CUgraphNode>& dependencies);

size_t liveGraphs();
size_t liveExecs();
size_t liveUserObjects();

}  // namespace sim
