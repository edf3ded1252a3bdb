"""Searches through the real client, with a table in the place of a device."""

import math
import uuid

from kjudge._base import hardware
from kjudge._base.problem import Operand, Problem, Requirements
from kjudge._picks.choose import Result
from kjudge._picks.limits import Limits
from kjudge._picks.question import External
from kjudge.v1 import types_pb2


class Replay:
    """One rank on a card of its own. `times` has milliseconds by variant, and inf for a failure."""

    any_reference = True

    def __init__(self, client, op, times, model="Card", size=8, revision=1):
        self.client, self.times = client, times
        self.problem = Problem(op, (Operand.contiguous("f32", (size,), "cuda:0"),))
        device_class = types_pb2.DeviceClass(backend="cuda", model=model)
        self.device = hardware.Device("cuda:0", uuid.uuid4().hex, device_class)
        self.revisions = dict.fromkeys(times, revision)
        self.orders = []

    @property
    def tried(self):
        return list(dict.fromkeys(name for order in self.orders for name in order.entrants))

    def measure(self, lease, name):
        return self.times[name]

    def tune(self, lease):
        order = lease.order
        self.orders.append(order)
        results = {name: Result(variant=name, passed=True) for name in order.rechecks}
        for name in filter(None, (*order.entrants, order.anchor)):
            if order.check_only:
                results[name] = Result(variant=name, passed=True)
            elif math.isfinite(time := self.measure(lease, name)):
                results[name] = Result(variant=name, median_ns=time * 1e6, samples=9)
            else:
                results[name] = Result(variant=name, failure="FAILURE_ERROR", reason="it failed")
        return list(results.values())

    def pick(self, trials=None, budget=None):
        external = External(
            self.device,
            "replay",
            self.revisions,
            self.tune,
            context=1,
            any_reference=self.any_reference,
            limits=Limits(trials, budget),
        )
        picker = self.client._picker
        return picker.fetch(object(), self.problem, Requirements(), external).candidates[0]

    def score(self, **limits):
        return min(self.times.values()) / self.times[self.pick(**limits).name]


class OpReplay(Replay):
    """Its first variant is the reference, so it needs no jury."""

    any_reference = False
