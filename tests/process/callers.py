"""Callers that speak the gRPC API, as a client in another language would."""

import uuid

import grpc
import pytest


class Asker:
    def __init__(self, daemon, op, variants=("a", "b"), device=None, api=None, **fields):
        self.api = api or daemon.api()
        declared = [{"name": name, "revision": 1} for name in variants]
        declaration = {"source": "test", "variants": declared}
        declaration["any_reference"] = fields.pop("any_reference", False)
        declaration["device_class"] = {"backend": "cuda", "model": fields.pop("model", "Card")}
        request = {"problem": {"line": f"{op} f32:8@cuda:1"}, "declaration": declaration}
        request |= {"host": "node", "device_uuid": device or uuid.uuid4().hex}
        self.events = self.api.Choose(**request | fields)

    def next(self):
        return next(self.events)

    def until(self, kind):
        event = next(event for event in self.events if not event.HasField("waiting"))
        assert event.WhichOneof("event") == kind
        return getattr(event, kind)

    def pick(self):
        return self.until("chosen").list.candidates[0]

    def report(self, fence, **medians):
        results = [{"variant": name, "median_ns": ns, "samples": 3} for name, ns in medians.items()]
        self.api.EndLease(fence=fence, results=results)


class Reporter:
    """Reports `neg f32:N` as taking N nanoseconds."""

    def __init__(self, daemon):
        self.api = daemon.api()
        self.device_class = self.api.ListDevices(all=True).devices[0].class_name
        self.constraints = {"placements": [{"device_class": self.device_class}]}
        ranked = self.api.Rank(problem={"line": "neg f32:1"}, constraints=self.constraints)
        self.kernel = ranked.list.candidates[0].impl_id

    def report(self, sizes, host="reporter"):
        runs = [
            {
                "problem": {"line": f"neg f32:{n}"},
                "findings": [{"impl_id": self.kernel, "median_ns": n, "samples": 1}],
            }
            for n in sizes
        ]
        self.api.Report(device_class=self.device_class, host=host, runs=runs)

    def stored(self, sizes):
        found = set()
        for start in range(0, len(sizes), 1000):
            part = sizes[start : start + 1000]
            problems = [{"line": f"neg f32:{n}"} for n in part]
            results = self.api.RankBatch(problems=problems, constraints=self.constraints).results
            for n, result in zip(part, results, strict=True):
                if any(c.evidence == 3 and c.kernel_ns == n for c in result.list.candidates):
                    found.add(n)
        return found


def refusal(call, code=grpc.StatusCode.INVALID_ARGUMENT):
    with pytest.raises(grpc.RpcError) as raised:
        call()
    assert raised.value.code() == code
    return raised.value.details()
