"""A kernel that Inductor compiled, in the form in which Triton kernels are judged."""

import copy
import dataclasses
import inspect
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import triton

from kjudge._adapters.inductor.search import name_of
from kjudge._judging import values
from kjudge._judging.blame import callers_code
from kjudge._judging.compare import Tolerance
from kjudge._judging.kernel_access import Access
from kjudge._judging.kernels import Kernels
from kjudge._judging.launch import Launch
from kjudge._judging.subject import Finding, Subject, Unjudgeable
from kjudge._picks.choose import Lease


class Launchers:
    """A tuner's launchers by config, which are compiled when they are first needed."""

    def __init__(self, tuner: Any) -> None:
        self._tuner = tuner
        self._made = {name_of(launcher.config): launcher for launcher in tuner.launchers}
        self._results = {name_of(result.config): result for result in tuner.compile_results}

    def of(self, config: Any) -> Any:
        name = name_of(config)
        if name not in self._results:
            with self._tuner.lock:
                self._results[name] = self._tuner._precompile_config(config)
        if name not in self._made:
            self._made[name] = self._results[name].make_launcher()
        return self._made[name]

    def run(self, config: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        tuner, launcher = self._tuner, self.of(config)
        if hasattr(tuner, "_get_args_with_constexprs"):
            args = tuner._get_args_with_constexprs(args, launcher)
        device = tuner.get_device_interface()
        launcher(*args, **kwargs, stream=device.get_raw_stream(device.current_device()))

    def launch(
        self, configs: Mapping[str, Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> "_Launch":
        tuner, first = self._tuner, self._tuner.launchers[0]
        parameters = inspect.signature(first).parameters
        like_tritons = types.SimpleNamespace(
            fn=tuner.fn,
            arg_names=[name for name in parameters if name not in first.config.kwargs],
            restore_value=[],
            reset_to_zero=tuner.reset_to_zero_arg_names,
            user_defined_pre_hook=False,
            user_defined_post_hook=False,
            _do_bench=None,
        )
        return _Launch(like_tritons, configs, args, kwargs, self)

    def keep_only(self, config: Any) -> None:
        tuner, winner = self._tuner, self._first_that_fits(config)
        result = self._results[name_of(winner.config)]
        tuner.launchers, tuner.compile_results = [*self._made.values()], [*self._results.values()]
        if hasattr(tuner, "_release_static_launchers_except"):
            tuner._release_static_launchers_except(winner)
        tuner.launchers, tuner.compile_results = [winner], [result]
        winner.config.found_by_coordesc = winner.is_kjudges = True

    def _first_that_fits(self, config: Any) -> Any:
        """A default that was never tried may not fit the device. Every rank then finds so."""
        try:
            return self.of(config)
        except triton.TritonError:
            return self._tuner.launchers[0]


@dataclass(frozen=True)
class _Launch(Launch):
    launchers: Launchers
    as_given: frozenset[str] = frozenset()  # Inputs whose values must not be replaced.

    def with_tensors(self, stand_in: Callable[[Any], Any]) -> "_Launch":
        plain = super().with_tensors(stand_in)
        return dataclasses.replace(self, args=plain.args, kwargs=plain.kwargs)

    def access(self, names: list[str]) -> Access:
        access = super().access(names)
        return dataclasses.replace(access, loaded=access.loaded - self.as_given)

    def compile(self, name: str) -> None:
        with callers_code:
            self.launchers.of(self.configs[name])

    def _begin(self, name: str) -> None:
        for path in self.zeroed:
            self.tensors[path].data.zero_()
        self.launchers.run(self.configs[name], self.args, self.kwargs)


class GeneratedKernels(Subject):
    """As Kernels, but it cannot wait for a call with better inputs, since its pick is for good.

    Where the inputs could hide a fault it compares what it can, and calls nothing verified.
    """

    any_reference = True

    def __init__(
        self, launch: _Launch, witnesses: list[str], tolerance: Tolerance, device: str, lease: Lease
    ) -> None:
        """The `witnesses` are among the launch's configs, but only ever vote."""
        super().__init__(tolerance, device, lease)
        self._launch = launch
        self._witnesses = witnesses
        self._lease = copy.copy(lease)  # The daemon knows no witness by name.
        vars(self._lease)["announce"] = lambda n: lease.announce("" if n in witnesses else n)
        self._kernels: Kernels | None = None

    def judge(self, reference: str, others: Sequence[str]) -> dict[str, Finding]:
        if "device_assert" in self._launch.tuner.fn.src:
            # A made-up value could become an index, and an assertion that fails ends the process.
            self._launch = dataclasses.replace(self._launch, as_given=_blank_inputs(self._launch))
        findings = self._judge_somehow(reference, others)
        wrong = [f for f in findings.values() if f.failure and not f.is_error]
        if self._witnesses and len(wrong) >= sum(not f.failure for f in findings.values()):
            voted = self._judge_somehow(reference, [*others, *self._witnesses])
            findings = {name: f for name, f in voted.items() if name not in self._witnesses}
        for finding in findings.values():
            finding.unchecked |= bool(self._launch.as_given) and not finding.failure
        return findings

    def _judge_somehow(self, reference: str, others: Sequence[str]) -> dict[str, Finding]:
        while True:
            self._close_kernels()
            try:
                self._kernels = Kernels(
                    self._launch, self.tolerance, self.timer.device, self._lease
                )
                self.warnings = self._kernels.warnings
                return self._kernels.judge(reference, others)
            except Unjudgeable as why:
                if self.tolerance.check is False:
                    raise
                if why.blank - (as_given := self._launch.as_given):
                    self._launch = dataclasses.replace(self._launch, as_given=as_given | why.blank)
                else:
                    self.tolerance = Tolerance(check=False)

    def most_calls(self) -> int:
        assert self._kernels is not None
        return self._kernels.most_calls()

    def calls(self, name: str, count: int) -> list[Callable[[], object]]:
        assert self._kernels is not None
        return self._kernels.calls(name, count)

    def may_capture(self) -> bool:
        assert self._kernels is not None
        return self._kernels.may_capture()

    def close(self) -> None:
        try:
            self._close_kernels()
        finally:
            super().close()

    def _close_kernels(self) -> None:
        kernels, self._kernels = self._kernels, None
        if kernels is not None:
            kernels.close()


def _blank_inputs(launch: _Launch) -> frozenset[str]:
    access = launch.access(list(launch.configs))
    read = access.loaded - access.stored - access.accumulated
    return frozenset(path for path in read if values.is_blank(launch.tensors.get(path)))
