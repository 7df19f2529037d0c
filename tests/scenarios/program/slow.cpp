// Jobs that are slow and not stuck.
#include "rank.hpp"

// Rank 1 joins when the test says so.
SCENARIO(late_peer) {
  const Rank me;
  me.arm();
  if (me.id == 1) await("go");
  markStuck();
  me.world.allReduce(me.stream);
  me.expectSum();
  print("finished", now());
  await("leave");
}

SCENARIO(long_healthy_queue) {
  const int count = std::stoi(argument());
  const Rank me;
  me.arm();
  for (int i = 0; i < count; ++i) {
    me.gpu.sleep(me.stream, std::chrono::nanoseconds(me.pastTimeout) / count);
    me.world.allReduce(me.stream);
  }
  me.expectSum();
  expectFinished(1 + count, 2);
}

SCENARIO(idle_server) {
  const Rank me;
  me.arm();
  sleep_for(me.pastTimeout);
  print("waited", now());
  await("go");
  me.world.allReduce(me.stream);
  me.expectSum();
}

SCENARIO(server_waiting_in_receive) {
  const Rank me;
  TeamOptions options;
  options.group.timeout = collwatch::noTimeout;
  const Team requests("requests", me.stream, options);
  me.arm();
  if (me.id == 0) requests.issue(me.stream, {operation(collwatchOpRecv, 1)});
  sleep_for(me.pastTimeout);
  expectAdvice(collwatch::check(), collwatchSuccess);
  print("waited", now());
  await("go");
  if (me.id == 1) requests.issue(me.stream, {operation(collwatchOpSend, 0)});
  me.stream.synchronize();
}

SCENARIO(phase_within_budget) {
  const Rank me;
  me.arm();
  if (me.id == 1) {
    const collwatch::Phase phase("compiling", me.timeout * 20);
    sleep_for(me.pastTimeout);
  }
  me.world.allReduce(me.stream);
  me.expectSum();
}

SCENARIO(phase_overrun) {
  const Rank me;
  me.arm();
  if (me.id != 1) me.hangIn(me.world);
  markStuck();
  const collwatch::Phase phase("checkpoint", me.pastTimeout);
  idleForEver();
}

SCENARIO(timeout_changed_in_flight) {
  const Rank me;
  me.arm();
  me.launchStuck(me.world);
  me.world.group.setTimeout(collwatch::noTimeout);
  sleep_for(me.pastTimeout);
  expectAdvice(me.world.group.check(), collwatchSuccess);
  print("survived", now());
  me.world.group.setTimeout(me.timeout);
  me.hang();
}

// The watchdog has tens of thousands of streams to look at, all with finished work.
SCENARIO(a_stream_for_each_call) {
  const Rank me;
  me.arm();
  constexpr int calls = 60000;
  for (int i = 0; i < calls; ++i) {
    const Stream stream;
    me.world.allReduce(stream);
    stream.synchronize();
  }
  expectFinished(1 + calls, 2);
}
