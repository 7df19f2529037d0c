// What collwatch.hpp adds to the C functions.
#include <type_traits>

#include "rank.hpp"

template <class... Owners>
constexpr bool moveOnly = ((std::is_nothrow_move_constructible_v<Owners> && std::is_nothrow_move_assignable_v<Owners> &&
                            std::is_nothrow_destructible_v<Owners> && !std::is_copy_constructible_v<Owners>) &&
                           ...);

static_assert(moveOnly<collwatch::Watchdog, collwatch::Group, collwatch::Work, collwatch::HostCall, collwatch::Capture,
                       collwatch::Phase>);

static collwatch::GroupConfig named(const char* name) {
  collwatch::GroupConfig config;
  config.name = name;
  return config;
}

SCENARIO(owners_close_once_after_moves) {
  const Rank me;
  collwatch::Group group(named("replaced"));
  group = collwatch::Group(named("kept"));
  expect(collwatch::stats().groups == 2, "assignment to unregister the old group");
  {
    collwatch::Work work(group, me.stream, operation(collwatchOpBarrier));
    collwatch::Work moved(std::move(work));
    collwatch::Capture capture("first", 0ms);
    capture = collwatch::Capture("second", 0ms);
    expect(collwatch::stats().openCaptures == 1, "assignment to end the old capture");
  }
  expectFinished(2, 2);
  expect(collwatch::stats().openCaptures == 0, "the scope to end the capture");
  expectAdvice(group.unregister(), collwatchSuccess);
  expectAdvice(thrownBy([&] { group.setTimeout(1ms); }), collwatchInvalidHandle);
}

SCENARIO(owners_cancel_on_unwinding) {
  const Rank me;
  // Work that begins and ends within a destructor is complete, even during unwinding.
  struct Cleanup {
    const Rank& me;
    ~Cleanup() { me.world.allReduce(me.stream); }
  };
  try {
    const Cleanup cleanup{me};
    const collwatch::HostCall call("connect");
    const collwatch::Work work(me.world.group, me.stream, operation(collwatchOpAllReduce));
    throw Error("the launch failed");
  } catch (const Error&) {
  }
  expectFinished(2, 2);
}

SCENARIO(owners_contain_hook_exceptions) {
  const collwatch::Watchdog watchdog;
  auto config = named("touchy");
  config.drainHook = [](Milliseconds) -> bool { throw Error("list is corrupt"); };
  const collwatch::Group touchy(config);
  expectAdvice(collwatch::waitForAllPendingWorks(), collwatchTimeout, {"touchy"});
}

SCENARIO(owners_survive_hook_that_unregisters) {
  const collwatch::Watchdog watchdog;
  collwatch::Group group;
  auto config = named("leaving");
  config.drainHook = [&group, farewell = std::string(100, 'x')](Milliseconds) {
    group = {};
    return farewell == std::string(100, 'x');
  };
  group = collwatch::Group(std::move(config));
  expectAdvice(collwatch::waitForAllPendingWorks(), collwatchSuccess);
  expect(collwatch::stats().groups == 0, "the hook to have unregistered its group");
}

SCENARIO(owners_throw_errors) {
  expectAdvice(thrownBy([] { collwatch::Group early(named("early")); }), collwatchNotInitialized, {"collwatchInit"});
  const collwatch::Watchdog watchdog;
  auto config = named("short");
  config.nRanks = 2;
  config.globalRanks = {0};
  expectAdvice(thrownBy([&] { collwatch::Group group(config); }), collwatchInvalidArgument, {"globalRanks"});
  expect(!collwatch::waitForNotice(0, 10ms), "no notice");
}

// The test fakes the library's version.
SCENARIO(owners_refuse_other_version) {
  expectAdvice(thrownBy([] { collwatch::Watchdog watchdog; }), collwatchUnavailable, {"version 20000"});
}
