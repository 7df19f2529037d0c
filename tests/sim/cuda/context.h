#pragma once

#include <atomic>
#include <map>
#include <thread>

#include "cuda/task.h"

namespace sim {

struct Stream;
using StreamPtr = std::shared_ptr<Stream>;

// One of the hardware queues that streams share. It takes its commands in order, so one that must
// wait for earlier work in its stream holds up those behind it, whichever streams they are from.
struct Connection {
  TaskPtr taken;  // done once it has taken its last command
  TaskPtr last;   // that command
};

// One life of a device's primary context. It is never freed, so that what was made
// in it can still report that it has ended.
struct Context {
  CUcontext handle = nullptr;
  CUdevice device = 0;
  unsigned long long id = 0;
  std::atomic<CUresult> fault{CUDA_SUCCESS};
  unsigned flags = 0;
  int runningTasks = 0;

  std::vector<StreamPtr> streams;  // the default ones too, and destroyed ones with work left
  StreamPtr legacyStream;
  std::map<std::thread::id, StreamPtr> perThreadStreams;
  std::vector<Connection> connections;
};

// Throws the context's sticky error, if it has one.
Context& healthy(Context& context);
Context& contextOf(CUcontext handle);
Context& currentContext();

// Waits for all work submitted so far.
void synchronize(Context& context);

int deviceCount();
void checkDevice(CUdevice device);

}  // namespace sim
