"""The package with no GPU. Each scenario asserts for itself."""

import math
import os
import sys
import threading
import time
from datetime import timedelta

import collwatch
import pytest
from collwatch import Group, NoticeKind, Op, OpKind, Status
from harness import caught, main


def import_is_light():
    assert "torch" not in sys.modules
    assert "libcollwatch" not in _mapped()
    collwatch.wait_for_all_pending_works()
    with collwatch.Capture():
        pass
    assert "libcollwatch-go" not in _mapped()
    collwatch.init()
    assert "libcollwatch-go" in _mapped()


def init_is_counted():
    assert caught(Group, "early", 0, 1).status == Status.NOT_INITIALIZED
    with collwatch.init():
        with collwatch.init() as second:
            group = Group("tp", 0, 1)
            second.shutdown()
        assert collwatch.stats().groups == 1
    assert caught(group.check).status in (Status.NOT_INITIALIZED, Status.INVALID_HANDLE)
    group.unregister()


def brackets_close_on_exceptions():
    collwatch.init()
    with Group("tp", 0, 1) as group:
        with pytest.raises(KeyError), group.host_call("connect"), collwatch.Capture(timeout=0), collwatch.Phase("a", 5):
            assert (collwatch.stats().pending_work, collwatch.stats().open_captures) == (1, 1)
            raise KeyError
        collwatch.wait_for_all_pending_works()
    stats = collwatch.stats()
    assert (stats.watching, stats.groups, stats.pending_work, stats.open_captures) == (True, 0, 0, 0)
    assert caught(group.check).status == Status.INVALID_HANDLE


def bad_input():
    collwatch.init()
    group = Group("tp", 0, 2)
    for expected, cause, call in [
        (ValueError, "action", lambda: collwatch.init(action="panic")),
        (ValueError, "timeout", lambda: collwatch.init(timeout=0)),
        (ValueError, "warn", lambda: collwatch.init(warn=math.nan)),
        (TypeError, "timeout", lambda: collwatch.init(timeout="90")),
        (ValueError, "timeout", lambda: collwatch.wait_for_all_pending_works(-1)),
        (ValueError, "NUL", lambda: Group("a\0b", 0, 1)),
        (TypeError, "name", lambda: Group(3, 0, 1)),
        (ValueError, "rank", lambda: Group("g", 2**32, 1)),
        (TypeError, "size", lambda: Group("g", 0, 1.0)),
        (ValueError, "global_ranks", lambda: Group("g", 0, 3, global_ranks=[0, 1])),
        (TypeError, "drain_hook", lambda: Group("g", 0, 1, drain_hook=True)),
        (TypeError, "stream", lambda: group.work("default", Op(OpKind.BARRIER))),
        (TypeError, "Op", lambda: group.work(0, OpKind.BARRIER)),
        (ValueError, "elements", lambda: group.work(0, Op(OpKind.ALL_REDUCE, -1))),
        (collwatch.Error, "(?i)rank", lambda: Group("g", 2, 2)),
        (collwatch.Error, "name", lambda: Group(None, 0, 1)),
        (collwatch.Error, "(?i)ops|operation", lambda: group.work(0)),
        (collwatch.Error, "peer", lambda: group.work(0, Op(OpKind.SEND, peer=2))),
        (ValueError, "budget", lambda: collwatch.Phase("no time", 0)),
    ]:
        with pytest.raises(expected, match=cause):
            call()
    assert collwatch.stats()[:3] == (True, 1, 0)


def bad_setting():
    os.environ["COLLWATCH_TIMEOUT"] = "soon"
    with pytest.raises(collwatch.Error, match=r"COLLWATCH_TIMEOUT.*soon") as raised:
        collwatch.init()
    assert raised.value.status == Status.INVALID_SETTING
    os.environ["COLLWATCH_TIMEOUT"] = " 1.5M "
    collwatch.init(action=" Report ", warn=timedelta(seconds=5), timeout=timedelta.max)
    assert collwatch.stats().action == "report"


def action_in_force():
    with collwatch.init():
        assert collwatch.stats().action == "exit"
    os.environ["COLLWATCH_ACTION"] = "'ABORT' "
    with collwatch.init(action="report"):
        os.environ["COLLWATCH_ACTION"] = "exit"
        assert collwatch.stats().action == "abort"


def disabled():
    os.environ["COLLWATCH_DISABLE"] = "1"
    with collwatch.init(), Group("tp", 0, 1, release_hook=print) as group, collwatch.Phase("load", 1):
        with group.work(0, Op(OpKind.BARRIER)), collwatch.Capture() as capture:
            capture.end(1234)
        group.check()
        assert (collwatch.stats().watching, collwatch.stats().action) == (False, None)
        assert list(collwatch.notices()) == []


def drain_hooks():
    collwatch.init()
    calls = []

    def empty_on_third_call(seconds):
        calls.append((threading.get_ident(), seconds))
        time.sleep(seconds)
        return len(calls) >= 3

    with Group("fork", 0, 1, drain_hook=empty_on_third_call):
        with pytest.raises(collwatch.DrainTimeoutError, match="fork"):
            collwatch.wait_for_all_pending_works(0)
        collwatch.wait_for_all_pending_works()
    collwatch.wait_for_all_pending_works()
    assert [thread for thread, _ in calls] == [threading.get_ident()] * 3
    assert calls[0][1] == 0
    with Group("broken", 0, 1, drain_hook=lambda _: 1 / 0), pytest.raises(ZeroDivisionError):
        collwatch.Capture()
    assert collwatch.stats().open_captures == 0


def release_hooks_run_together():
    for _ in range(2):
        both = threading.Barrier(3)
        with collwatch.init(action="abort"), Group("a", 0, 1, timeout=0.3, release_hook=both.wait) as stuck:
            Group("gone", 0, 1, release_hook=lambda: os._exit(1)).unregister()
            with Group("b", 0, 1, release_hook=both.wait), stuck.host_call("connect"):
                both.wait(60)
                assert isinstance(caught(collwatch.check), collwatch.GroupFailedError)


def notices_tell_a_stall():
    collwatch.init(warn=0.2, action="report")
    notices = (notice for notice in collwatch.notices(60) if notice.kind != NoticeKind.VERDICT)
    with Group("tp", 0, 1) as group:
        with group.host_call("connect"):
            warning = next(notices)
        assert (warning.kind, warning.group) == (NoticeKind.WARNING, group.handle)
        assert "connect" in warning.message
        assert next(notices).kind == NoticeKind.ALL_CLEAR
    assert collwatch.stats().warnings == 1


def phase_puts_off_the_timeout():
    collwatch.init(timeout=0.5)
    with collwatch.Phase("checkpoint", 60), collwatch.host_call("save"):
        time.sleep(1.5)
    assert collwatch.stats().failures == 0


def phase_needs_nothing():
    with collwatch.Phase("compiling"):
        assert collwatch.stats().watching
        with collwatch.init(timeout=0.3), collwatch.host_call("load"):
            time.sleep(1)
    for name, value in [("COLLWATCH_WARN", "soon"), ("COLLWATCH_DISABLE", "1")]:
        os.environ[name] = value
        with collwatch.Phase("unwatched", math.inf):
            pass


def late_init():
    collwatch.init()
    collwatch.init(timeout=0.3, action="report", job="late")
    with collwatch.host_call("connect"):
        time.sleep(3600)


def adapter_is_an_attribute():
    assert callable(collwatch.pytorch.enable)
    assert "torch" not in sys.modules


def _mapped():
    with open("/proc/self/maps") as maps:
        return maps.read()


main(globals())
