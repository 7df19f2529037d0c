// Jobs that run until they are killed, and in which some rank holds up the others until "mend" is posted.
#include "rank.hpp"

namespace {

constexpr int culprit = 2;
constexpr Milliseconds step{40}, delay{20};

bool says(const char* word) { return argument().find(word) != std::string::npos; }

[[noreturn]] void printNotices() {
  collwatchNotice notice{};
  for (notice.size = sizeof notice;;) {
    if (collwatchNoticeWait(&notice, 100) != collwatchSuccess)
      sleep_for(100ms);
    else if (notice.kind == collwatchNoticeSlow)
      print("notice", notice.message);
  }
}

TeamOptions pairOf(int first, int second) {
  TeamOptions options;
  options.members = {first, second};
  return options;
}

}  // namespace

// The argument has "host", "gpu" or "phase" for the culprit's delay, and may have "replayed" and "paired".
SCENARIO(straggler) {
  const Rank me;
  std::optional<Team> tensor;
  if (says("paired")) tensor.emplace("tensor" + std::to_string(me.id / 2), me.stream, pairOf(me.id & ~1, me.id | 1));
  std::thread(printNotices).detach();
  const auto compute = [&](bool late) {
    me.gpu.sleep(me.stream, late && says("gpu") ? step + delay : step);
    if (tensor) tensor->allReduce(me.stream);
    me.world.allReduce(me.stream);
  };
  const Graph graphs[] = {me.capture("step", [&] { compute(false); }), me.capture("late", [&] { compute(true); })};
  const GraphExec even(graphs[0]), slow(graphs[1]);
  print("running", 1);
  for (;; me.stream.synchronize()) {
    const bool late = me.id == culprit && !isPosted("mend");
    if (late && !says("gpu")) {
      std::optional<collwatch::Phase> phase;
      if (says("phase")) phase.emplace("evaluating", 60s);
      sleep_for(delay);
    }
    says("replayed") ? (late ? slow : even).launch(me.stream) : compute(late);
  }
}

// Two replicas of a pipeline of two stages, of which the last has more work.
SCENARIO(uneven_split) {
  const Rank me;
  const int stage = me.id / 2;
  const Team replicas("stage" + std::to_string(stage), me.stream, pairOf(me.id & ~1, me.id | 1));
  for (;; me.stream.synchronize()) {
    for (int microbatch = 0; microbatch < 4; ++microbatch) {
      if (stage == 1) me.world.issue(me.stream, {operation(collwatchOpRecv, me.id - 2)});
      me.gpu.sleep(me.stream, stage == 1 ? step : delay);
      if (stage == 0) me.world.issue(me.stream, {operation(collwatchOpSend, me.id + 2)});
    }
    me.world.issue(me.stream, {operation(stage == 1 ? collwatchOpSend : collwatchOpRecv, me.id ^ 2)});
    replicas.allReduce(me.stream);
  }
}

// Thousands of launches a second, each far shorter than the time between two samples.
SCENARIO(straggler_among_many_launches) {
  const Rank me;
  for (;; me.stream.synchronize()) {
    if (me.id == 1) sleep_for(delay);
    for (int layer = 0; layer < 50; ++layer) me.world.allReduce(me.stream);
  }
}
