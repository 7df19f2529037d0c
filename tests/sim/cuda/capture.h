// Stream capture, and the rules for which calls break one.
#pragma once

#include "cuda/event.h"

namespace sim {

struct Capture {
  cuuint64_t id = 0;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::thread::id thread;
  CUgraph graph = nullptr;
  std::vector<StreamPtr> streams;  // the origin first; empty once the capture has ended
  bool broken = false;
};

[[noreturn]] void breakCapture(Capture& capture, CUresult error);

// Each of these breaks the captures that forbid the call, and then throws.
void refuseUnsafeCall();
void refuseDuringAnyCapture(const Context& context);
void refuseDuringBlockingCapture(const Context& context);

void captureAction(Stream& stream, ActionPtr action);
void captureRecord(const Stream& stream, Event& event);
void captureWait(const StreamPtr& stream, const Event& event);

// Drops the capture that began on a stream that is being destroyed.
void abandonCapture(Stream& stream);

}  // namespace sim
