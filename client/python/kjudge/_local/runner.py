"""Runs a built-in op's pick on the caller's own memory. Warm calls do not come here."""

import functools
import sys
import time
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kjudge._base import arrays, run_tensors
from kjudge._base.problem import Operand, Problem, Requirements
from kjudge._local import native, tensors
from kjudge._local.registration import Registration
from kjudge._picks.cache import CAPACITY, Pick
from kjudge._picks.candidate import Candidate, ImplId, named_among
from kjudge._picks.picker import Picker
from kjudge.errors import NotFound, Refused

_MOST_SITES = 1024
_MOST_REHEARSED_BYTES = 4 << 20


@dataclass(frozen=True)
class Order:
    problem: Problem  # Without its operands.
    requirements: Requirements
    kernel: str | ImplId | None
    site: Hashable | None  # Equal for calls that differ only in their tensors. None is never warm.


class LocalRunner:
    def __init__(self, picker: Picker) -> None:
        self._picker = picker
        self._registrations: dict[str, Registration] = {}
        self._ran_well: dict[tuple[str, ImplId], native.Plan] = {}
        self.warm: dict[Hashable, native.WarmCalls] = {}  # By site.

    def run(self, order: Order, given: Sequence[Any], out: Any) -> Any:
        device = tensors.device_of(given)
        inputs = [tensors.usable(tensor) for tensor in given]
        problem = replace(order.problem, operands=tuple(map(tensors.operand_of, inputs)))
        dtype, shape = native.load().output_of(problem.line())
        output = Operand.contiguous(dtype, tuple(shape))
        if out is not None:
            run_tensors.check_out(out, output)
        if device not in self._registrations:
            self._registrations[device] = Registration(self._picker, device)
        registration = self._registrations[device]
        key = repr(("local", device, problem.line(), order.requirements, order.kernel))
        pick = self._picker.cache.fresh.get(key) or self._fetch(key, order, problem, registration)
        allocate = tensors.allocator(given[0] if out is None else out, output)
        if out is not None and tensors.device_of([out]) != device:
            allocate = tensors.allocator(given[0], output)
        faults: list[str] = []
        for candidate, plan in self._usable_plans(order, pick, problem, registration, faults):
            needs_copies = device != "cpu" and plan.copies_inputs()
            if needs_copies and not all(map(run_tensors.is_dense, inputs)):
                dense = [tensor.contiguous() for tensor in inputs]  # torch minds its own streams.
                return self.run(replace(order, site=None), dense, out)
            addresses = list(map(arrays.address_of, inputs))
            is_direct = out is not None and _can_write(out, device, plan, addresses)
            result = out if is_direct else allocate()
            if fault := self._launch(candidate, plan, problem, addresses, result, registration):
                faults.append(f"{candidate.name} {fault}")
                continue
            pick.hits += 1
            if out is not None and not is_direct:
                out[...] = result if device == "cpu" or arrays.is_torch(out) else result.cpu()
                return out
            if order.site is not None and all(a is b for a, b in zip(given, inputs, strict=True)):
                calls = self._calls_of(order.site)
                tensors.teach(calls, [*inputs, result])
                rest = (allocate, tensors.stream_getter(device), key, pick)
                calls.put(0, out, tuple(inputs), plan, rest)
            return result
        raise NotFound(f"no kernel can run {problem.line()} here: {'; '.join(faults)}")

    def _calls_of(self, site: Hashable) -> native.WarmCalls:
        if site not in self.warm:
            if len(self.warm) >= _MOST_SITES:
                self.warm.clear()
            self.warm[site] = native.load().WarmCalls(self._picker.cache.fresh, True)
        return self.warm[site]

    def _fetch(self, key: str, order: Order, problem: Problem, registration: Registration) -> Pick:
        if order.kernel is None:
            ask = functools.partial(self._picker.fetch, key, problem, order.requirements)
        else:
            choose = functools.partial(named_among, order.kernel)
            ask = functools.partial(
                self._picker.fetch_one, key, problem, order.requirements, choose
            )
        try:
            return ask(local=registration.local)
        except Refused:  # The daemon's store may have been replaced.
            return ask(local=registration.register())

    def _usable_plans(
        self,
        order: Order,
        pick: Pick,
        problem: Problem,
        registration: Registration,
        faults: list[str],
    ) -> Iterator[tuple[Candidate, native.Plan]]:
        line = problem.line()
        for candidate in pick.candidates:
            revision = candidate.impl_id.kernel_revision_hash
            plan = self._ran_well.get((line, candidate.impl_id))
            plan = plan or registration.device.plan(line, candidate.name, revision)
            fault = registration.known_fault(candidate)
            if plan is None:
                fault = f"with revision {revision:016x} is not linked in, or declines it"
            elif not (fault or candidate.verified or _is_capturing(problem)):
                fault = registration.check(candidate, plan, line)
            if plan is None or fault:
                faults.append(f"{candidate.name} {fault}")
            else:
                yield candidate, plan

    def _launch(
        self,
        candidate: Candidate,
        plan: native.Plan,
        problem: Problem,
        addresses: list[int],
        result: Any,
        registration: Registration,
    ) -> str:
        """Returns why its first run on this problem was wrong, if it was."""
        line, output = problem.line(), arrays.address_of(result)
        stream = tensors.stream_getter(registration.local.device.name)
        start = time.perf_counter_ns()
        plan.run(addresses, output, stream() if stream else 0)
        if (line, candidate.impl_id) in self._ran_well or _is_capturing(problem):
            return ""
        if stream is None:
            verdict = plan.check_run(addresses, output, time.perf_counter_ns() - start)
        elif candidate.evidence != "measured" and _is_small(problem, result):
            # A run on the caller's stream cannot be waited for, so one on seeded inputs stands in.
            verdict = plan.verify(native.load().SeededProblem(line))
        else:
            verdict = {"failure": 0}
        if fault := registration.note_run(candidate, verdict, line):
            return fault
        if len(self._ran_well) >= CAPACITY:
            self._ran_well.clear()
        self._ran_well[line, candidate.impl_id] = plan
        return ""


def _can_write(out: Any, device: str, plan: native.Plan, addresses: list[int]) -> bool:
    is_in_place = run_tensors.is_dense(out) and tensors.device_of([out]) == device
    return is_in_place and not plan.overlaps(addresses, arrays.address_of(out))


def _is_capturing(problem: Problem) -> bool:
    return bool(
        problem.operands[0].device and sys.modules["torch"].cuda.is_current_stream_capturing()
    )


def _is_small(problem: Problem, result: Any) -> bool:
    sizes = ((sum(view.reach()) + 1) * view.item_bytes for view in problem.operands)
    return bool(sum(sizes) + result.nbytes <= _MOST_REHEARSED_BYTES)
