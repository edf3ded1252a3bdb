"""The lease protocol, as a client in another language would speak it."""

import math

import grpc
import pytest
from callers import Asker, refusal
from harness import eventually, names


@pytest.fixture
def op(op_name):
    return op_name


GOOD = {"variant": "b", "median_ns": 5, "samples": 3}


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (GOOD | {"median_ns": math.nan}, "above 0, got nan"),
        (GOOD | {"median_ns": math.inf}, "above 0, got inf"),
        (GOOD | {"median_ns": -5}, "above 0, got -5"),
        (GOOD | {"median_ns": 0}, "above 0, got 0"),
        (GOOD | {"samples": 0}, "needs samples"),
        (GOOD | {"spread_ns": -1}, "spread"),
        (GOOD | {"error": math.nan}, "error"),
        (GOOD | {"variant": "c"}, "not declared"),
        (GOOD | {"variant": "a"}, "twice"),
        ({"variant": "b", "failure": "FAILURE_WRONG"}, "needs a reason"),
        ({"variant": "b", "failure": "FAILURE_CRASH", "reason": "x"}, "can report only"),
    ],
)
def test_a_bad_report_changes_nothing_and_keeps_the_lease(serving, op, result, cause):
    asker = Asker(serving, op)
    fence = asker.until("lease").fence
    before = serving.json("status")["measurements"]
    results = [GOOD | {"variant": "a"}, result]
    assert cause in refusal(lambda: asker.api.EndLease(fence=fence, results=results))
    assert serving.json("status")["measurements"] == before
    asker.report(fence, a=9, b=5)
    pick = asker.pick()
    assert (pick.name, pick.device, pick.total_ns, pick.verified) == ("b", "cuda:1", 5, True)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"variants": ()}, "at least one variant"),
        ({"variants": ("a", "a")}, "two variants named"),
        ({"variants": ("",)}, "name is empty"),
        ({"variants": map(str, range(100_001))}, "limit of 100000"),
        ({"excluded": ["c"]}, "does not declare"),
        ({"excluded": ["a", "b"]}, "at least one variant"),
        ({"model": ""}, "model is empty"),
        ({"host": ""}, "host's name"),
        ({"wait_seconds": math.nan}, "the wait"),
        ({"problem": {"line": "neg f32:8"}}, "built in"),
        ({"problem": {"line": "a.b/c f32:8"}}, "only letters"),
    ],
)
def test_a_bad_declaration_stores_nothing(serving, op, fields, cause):
    assert cause in refusal(Asker(serving, op, constraints={"job": op}, **fields).next)
    serving.cli("kernels", op, status=1)
    serving.cli("job show", op, status=1)


def test_a_late_report_is_refused_by_its_fence(daemon, op):
    daemon.start("--lease-timeout", 0.2, "--devices", "none")
    early = Asker(daemon, op)
    old = early.until("lease").fence
    assert "not declared" in refusal(lambda: early.api.RenewLease(fence=old, variant="c"))
    late = Asker(daemon, op)
    new = late.until("lease").fence
    assert new > old
    aborted = grpc.StatusCode.ABORTED
    assert "lapsed" in refusal(early.next, aborted)
    assert "is over" in refusal(lambda: early.report(old, a=1, b=9), aborted)
    late.report(new, a=9, b=1)
    assert "is over" in refusal(lambda: early.report(old, a=1, b=9), aborted)
    assert "is over" in refusal(lambda: late.report(new, a=1, b=9), aborted)
    assert late.pick().name == Asker(daemon, op).pick().name == "b"
    daemon.restart()
    assert Asker(daemon, op, "abc").until("lease").fence > new


def test_other_devices_and_classes_tune_side_by_side(serving, op):
    holder = Asker(serving, op, device="one")
    fence = holder.until("lease").fence
    elsewhere = [Asker(serving, op + "x", device="two"), Asker(serving, op, model="Other")]
    assert all(asker.until("lease").entrants == ["a", "b"] for asker in elsewhere)
    same_device = Asker(serving, op + "y", device="one")
    assert same_device.next().HasField("waiting")
    nested = Asker(serving, op + "z", device="one", within_lease=fence)
    nested.report(nested.until("lease").fence, a=1, b=2)
    holder.report(fence, a=9, b=5)
    assert same_device.until("lease").fence > fence


def test_at_its_deadline_a_job_takes_the_default_and_the_tuner_adopts_it(serving, op):
    job = {"constraints": {"job": op}}
    tuner = Asker(serving, op, **job)
    fence = tuner.until("lease").fence
    serving.cli("pin", op, "f32:8 b")
    assert Asker(serving, op, wait_seconds=0.1, **job).pick().name == "a"
    tuner.report(fence, a=9, b=5)
    assert tuner.pick().name == "a"
    assert Asker(serving, op).pick().name == "b"


def overdue(daemon, op, **fields):
    """Its default is no reference, so it waits for a check."""
    return Asker(daemon, op, any_reference=True, awaits_check=True, wait_seconds=0, **fields)


def test_a_caller_that_awaits_a_check_outlasts_its_deadline_and_the_holder(serving, op):
    job = {"constraints": {"job": op}}
    tuner = Asker(serving, op, any_reference=True, **job)
    tuner.until("lease")
    successor = overdue(serving, op, **job)
    assert successor.next().HasField("waiting")
    tuner.events.cancel()
    fence = successor.until("lease").fence
    waiter = overdue(serving, op, **job)
    assert waiter.next().HasField("waiting")
    wrong = {"variant": "a", "failure": "FAILURE_WRONG", "reason": "it is outvoted"}
    successor.api.EndLease(fence=fence, results=[wrong, GOOD])
    assert (successor.pick().name, waiter.pick().name) == ("b", "b")


def test_a_tied_check_does_not_end_the_wait_for_one(serving, op):
    first = Asker(serving, op, any_reference=True, context=1)
    wrong = {"variant": "a", "failure": "FAILURE_WRONG", "reason": "it is outvoted"}
    first.api.EndLease(
        fence=first.until("lease").fence, results=[wrong, GOOD | {"unchecked": True}]
    )
    assert not first.pick().verified
    assert "c" in overdue(serving, op, variants="abc", context=1).until("lease").entrants


def test_a_reference_needs_no_check_at_the_deadline(serving, op):
    tuner = Asker(serving, op)
    tuner.until("lease")
    assert Asker(serving, op, awaits_check=True, wait_seconds=0).pick().name == "a"


def test_holders_that_await_a_check_on_each_others_device_are_not_deadlocked(serving, op):
    outers = [Asker(serving, op + device, device=op + device) for device in "xy"]
    fences = [outer.until("lease").fence for outer in outers]
    for fence, device in zip(fences, "yx", strict=True):
        inner = overdue(serving, f"{op}.inner{device}", device=op + device, within_lease=fence)
        inner.report(inner.next().lease.fence, a=9, b=5)
        assert inner.pick().name == "b"


def test_a_caller_that_cannot_tune_waits_only_for_one_that_is_tuning(serving, op):
    assert not Asker(serving, op, cannot_tune=True).pick().verified
    tuner = Asker(serving, op)
    fence = tuner.until("lease").fence
    waiter = Asker(serving, op, cannot_tune=True)
    assert waiter.next().HasField("waiting")
    tuner.report(fence, a=9, b=5)
    assert waiter.pick().name == "b"


def test_giving_a_lease_up_blames_no_variant(serving, op):
    for _ in range(3):
        asker = Asker(serving, op)
        lease = asker.until("lease")
        assert lease.entrants == ["a", "b"]
        asker.api.RenewLease(fence=lease.fence, variant="b")
        asker.report(lease.fence)


def test_a_new_variant_is_scaled_through_the_anchor(serving, op):
    asker = Asker(serving, op)
    asker.report(asker.until("lease").fence, a=900, b=500)
    slow_host = Asker(serving, op, "abc", host="slow")
    lease = slow_host.until("lease")
    assert (lease.entrants, lease.anchor, lease.rechecks) == (["c"], "a", [])
    slow_host.report(lease.fence, a=9000, c=1000)
    assert slow_host.pick().name == "c"
    assert names(serving.json("pick", op, "f32:8")["candidates"]) == ["c", "b", "a"]


def test_a_crash_in_a_nested_op_is_not_held_against_the_variant_that_called_it(daemon, op):
    daemon.start("--lease-timeout", 0.2, "--devices", "none")
    for count in (2, 4):
        outer = Asker(daemon, op, device="one")
        fence = outer.until("lease").fence
        outer.api.RenewLease(fence=fence, variant="b")
        inner = Asker(daemon, op + ".inner", device="one", within_lease=fence)
        inner.api.RenewLease(fence=inner.until("lease").fence, variant="b")
        outer.events.cancel()
        inner.events.cancel()
        eventually(lambda n=count: daemon.log().count("lost its lease") == n)
    assert daemon.json("explain", op, "f32:8")["rejected"] == []
    assert names(daemon.json("explain", op + ".inner", "f32:8")["rejected"]) == ["b"]


def test_a_repick_takes_a_name_that_looks_like_an_attribute(serving, op):
    asker = Asker(serving, op, ("BLOCK=32", "BLOCK=64"), constraints={"job": op})
    asker.report(asker.until("lease").fence, **{"BLOCK=32": 5, "BLOCK=64": 9})
    assert asker.pick().name == "BLOCK=32"
    assert serving.json("job repick", op, op, "f32:8 BLOCK=64")["replacement"] == "BLOCK=64"
