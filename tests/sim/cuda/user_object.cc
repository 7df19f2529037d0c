#include <algorithm>

#include "cuda/graph.h"

namespace sim {
namespace {

struct UserObjects {
  std::unordered_map<CUuserObject, UserObject*> alive;
  Context neverFaults;  // destructors run even after a device fault
  TaskPtr lastDestructor;
};

UserObjects& userObjects() { return immortal<UserObjects>(); }

}  // namespace

struct UserObject : std::enable_shared_from_this<UserObject> {
  explicit UserObject(ActionPtr destroy) : destructor(std::move(destroy)) {
    userObjects().alive.emplace(handle, this);
  }

  // Destructors run one at a time, on a thread of the driver.
  ~UserObject() {
    UserObjects& all = userObjects();
    all.alive.erase(handle);
    const TaskPtr task = makeTask(all.neverFaults, destructor);
    runAfter(task, std::exchange(all.lastDestructor, task));
    submit(task);
  }

  const CUuserObject handle = reinterpret_cast<CUuserObject>(nextHandle());
  const ActionPtr destructor;
  UserReferences callersReferences;
};

namespace {

std::shared_ptr<UserObject> userObjectOf(CUuserObject handle) {
  const auto found = userObjects().alive.find(handle);
  require(found != userObjects().alive.end());
  return found->second->shared_from_this();
}

void retain(UserReferences& references, const std::shared_ptr<UserObject>& object, unsigned count) {
  require(count > 0 && count <= INT32_MAX);
  references.insert(references.end(), count, object);
}

void release(UserReferences& references, const std::shared_ptr<UserObject>& object, unsigned count) {
  require(count > 0 && std::count(references.begin(), references.end(), object) >= count);
  for (; count > 0; --count) {
    references.erase(std::find(references.begin(), references.end(), object));
  }
}

}  // namespace

size_t liveUserObjects() { return userObjects().alive.size(); }

}  // namespace sim

using namespace sim;

CUresult cuUserObjectCreate(CUuserObject* handle, void* pointer, CUhostFn destroy,
                            unsigned int initialRefcount, unsigned int flags) {
  return call(__func__, [&] {
    require(handle != nullptr && initialRefcount > 0 && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    const auto object = std::make_shared<UserObject>(hostAction(destroy, pointer));
    retain(object->callersReferences, object, initialRefcount);
    *handle = object->handle;
  });
}

CUresult cuUserObjectRelease(CUuserObject handle, unsigned int count) {
  return call(__func__, [&] {
    const auto object = userObjectOf(handle);
    release(object->callersReferences, object, count);
  });
}

CUresult cuGraphRetainUserObject(CUgraph graphHandle, CUuserObject handle, unsigned int count,
                                 unsigned int flags) {
  return call(__func__, [&] {
    Graph& graph = graphOf(graphHandle);
    const auto object = userObjectOf(handle);
    if (flags == CU_GRAPH_USER_OBJECT_MOVE) release(object->callersReferences, object, count);
    retain(graph.userReferences, object, count);
  });
}
