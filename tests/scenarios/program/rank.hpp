// What most scenarios start with: a watchdog, a GPU, a stream and a warmed-up group "world".
#pragma once

#include "team.hpp"

struct Rank {
  explicit Rank(TeamOptions worldOptions = {});

  // Waits for every rank, then lowers the timeout, so that a slow start is no stall.
  void arm() const;

  // Captures as a framework would: inside the hook, if this run goes through the API.
  Graph capture(const char* name, const std::function<void()>& body,
                CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL) const;

  // A graph of `count` all-reduces in the world group.
  Graph captureAllReduces(const char* name, int count) const;

  // An all-reduce that has started and lasts until the gate opens. It needs no peer, but the API.
  void launchStuck(const Team& team) const;

  // Waits in an all-reduce that some peer never joins, until collwatch ends the process.
  [[noreturn]] void hangIn(const Team& team) const;

  // Waits for the stream, which must never finish.
  [[noreturn]] void hang() const;

  // The last all-reduce in the world group gave the right numbers.
  void expectSum() const;

  const int id = globalRank();
  const Milliseconds timeout = scenarioTimeout();
  const Milliseconds pastTimeout = timeout * 3 / 2;
  std::optional<collwatch::Watchdog> watchdog;
  const Gpu gpu{localDevice()};
  const Stream stream;
  const Gate gate;
  const Buffer scratch{smallCount};
  Team world;
};

// Waits until the process's counts of finished work are these.
void expectFinished(uint64_t collectives, uint64_t transfers, const char* file = __builtin_FILE(),
                    int line = __builtin_LINE());
