"""Runs Inductor's choices one call at a time, on the inputs that Inductor makes up for them."""

import contextlib
import functools
import math
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._inductor import config, select_algorithm
from torch._inductor.codegen.subgraph import SubgraphChoiceCaller
from torch._inductor.runtime.benchmarking import benchmarker

from kjudge._base import arrays
from kjudge._judging import elements, values
from kjudge._judging.blame import callers_code

OUTPUT = "the output"
_SMALL = 64  # Sums of such products saturate in no 8-bit instruction.
_TUNER = "torch._inductor.runtime.triton_heuristics"  # Of the kernels inside a subgraph.
_CLOCKS = ("benchmark", "benchmark_gpu", "benchmark_gpu_with_cuda_graph")


def is_library_call(choice: Any) -> bool:
    return isinstance(choice, select_algorithm.ExternKernelCaller)


@dataclass(frozen=True)
class Site:
    """One place in a graph at which Inductor has a choice."""

    selector: Any
    name: str
    choices: Mapping[str, Any]  # By name. Calls of libraries come first.
    input_nodes: Sequence[Any]
    layout: Any
    generators: Mapping[int, Any] | None  # Of the inputs that cannot be random.

    @property
    def is_risky(self) -> bool:
        """Whether Inductor would time them in another process, which they may take down."""
        kinds = {type(choice).__name__ for choice in self.choices.values()}
        return config.autotune_in_subproc or "CUTLASSTemplateCaller" in kinds

    def compile(self, names: Sequence[str]) -> None:
        """In parallel, where Inductor can."""
        key = select_algorithm.create_inputs_key(self.input_nodes)
        self.selector.make_precompile_fn([self.choices[name] for name in names], self.name, key)()

    def inductors_time(self, name: str) -> float:
        """In milliseconds. It is infinite for a choice that fails."""
        choices = [self.choices[name]]
        bench = self.selector.make_benchmark_fn(
            choices, self.input_nodes, self.layout, self.generators
        )
        return float(bench(choices)[choices[0]])


class Bench:
    def __init__(self, site: Site) -> None:
        self._site = site
        choices = list(site.choices.values())
        self._given = site.selector.get_inputs(
            choices, site.input_nodes, site.layout, site.generators
        )
        names = [node.get_name() for node in site.input_nodes]
        self.inputs = dict(zip(dict.fromkeys(names), self._given.triton.input_tensors, strict=True))
        # The rest may be the model's own weights, or have a meaning, so they are never changed.
        meant = {names[place] for place in site.generators or () if place < len(names)}
        self._made_up = {n: t for n, t in self.inputs.items() if n not in meant and t.numel()}
        for tensor in self._made_up.values():
            if tensor.dtype in (torch.int8, torch.uint8):  # Inductor leaves them 0.
                low = -_SMALL if tensor.dtype.is_signed else 0
                draws = torch.Generator(tensor.device).manual_seed(tensor.numel())
                elements.distinct(tensor).random_(low, _SMALL, generator=draws)
        mutated = (node for c in choices for node in getattr(c, "mutated_inputs", None) or ())
        written = dict.fromkeys(node.get_name() for node in mutated)
        self._before = {n: self.inputs[n].clone() for n in written if n in self.inputs}
        self._calls: dict[str, Callable[[], Any]] = {}
        self._checksums = self._sum_inputs()

    @property
    def has_blank_inputs(self) -> bool:
        """Indices and masks, which Inductor makes all 0."""
        exact = [t for t in self._made_up.values() if not elements.is_float(t)]
        return any(map(values.is_blank, exact))

    def call(self, name: str) -> Callable[[], Any]:
        """Compiles the choice if need be. A call returns its result, or leaves it in the output."""
        if name not in self._calls:
            choice = self._site.choices[name]
            takes_views = getattr(self._site.selector, "_uses_layout_preserving_inputs", _is_extern)
            tensors, output = self._given.get_benchmark_tensors(takes_views(choice)).unpack()
            with callers_code:
                if hasattr(choice, "precompile"):
                    choice.precompile()
                self._calls[name] = functools.partial(_as_callers, _bind(choice, tensors, output))
        return self._calls[name]

    def reset(self) -> None:
        elements.poison(self._given.extern.output_tensor)
        for name, before in self._before.items():
            elements.assign(self.inputs[name], before)

    def results(self, returned: Any) -> dict[str, Any]:
        """Of the last call. The next one may overwrite them."""
        output = returned[0] if isinstance(returned, tuple | list) else returned
        output = output if arrays.is_torch(output) else self._given.extern.output_tensor
        written = [self.inputs[name] for name in self._before]
        if self._site.name == "flex_decoding":
            output, *written = _joined(output, *written)
        return {OUTPUT: output} | {f"output {n}": part for n, part in enumerate(written, 2)}

    def has_spoiled_inputs(self) -> bool:
        """Since the last look. The spoiled values then serve as the inputs."""
        before, self._checksums = self._checksums, self._sum_inputs()
        if before != self._checksums:
            self.close()
        return before != self._checksums

    @contextlib.contextmanager
    def nudged(self, draw: int) -> Iterator[None]:
        floats = {n: t for n, t in self._made_up.items() if elements.is_float(t)}
        saved = {name: tensor.clone() for name, tensor in floats.items()}
        try:
            for name, tensor in floats.items():
                values.nudge(tensor, name, draw)
            yield
        finally:
            for name in floats.keys() - self._before.keys():
                elements.assign(floats[name], saved[name])

    def close(self) -> None:
        while self._calls:
            if request := _request_of(self._site.choices[self._calls.popitem()[0]]):
                request.cleanup_run_fn()

    def _sum_inputs(self) -> list[int]:
        read = (t for n, t in self.inputs.items() if n not in self._before and arrays.is_plain(t))
        return [int(bits.sum(dtype=bits.dtype)) for bits in map(elements.bits, read)]


def _is_extern(choice: Any) -> bool:
    return is_library_call(choice) or isinstance(choice, SubgraphChoiceCaller)


def _request_of(choice: Any) -> Any:
    return None if _is_extern(choice) else getattr(choice, "bmreq", None)


def _as_callers(call: Callable[[], Any]) -> Any:
    with callers_code:
        return call()


def _bind(choice: Any, tensors: Sequence[Any], output: Any) -> Callable[[], Any]:
    if isinstance(choice, select_algorithm.DataProcessorChoiceCallerWrapper):
        packed, own_output = choice._preprocessor(tensors, output)
        call = _bind(choice._wrapped, packed, own_output)

        def call_and_unpack(_alive: Any = packed) -> Any:  # Compiled code has only their addresses.
            call()
            return choice._postprocessor(own_output)

        return call_and_unpack
    if is_library_call(choice):
        keywords = {"out": output} if choice.has_out_variant else {}
        return functools.partial(choice.to_callable(), *tensors, **keywords)
    if request := _request_of(choice):
        return request.make_run_fn(*tensors, out=output)  # type: ignore[no-any-return]
    return _what_it_times(choice, tensors, output)


def _what_it_times(choice: Any, tensors: Sequence[Any], output: Any) -> Callable[[], Any]:
    """A subgraph can be run only through its benchmark, so that is given a clock which keeps it."""
    calls: list[Callable[[], Any]] = []
    thread = threading.get_ident()

    def keep(clock: Any, /, *args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() != thread or sys._getframe(1).f_globals["__name__"] == _TUNER:
            return clock(*args, **kwargs)
        function, *rest = args or [kwargs["fn"]]
        calls.append(functools.partial(function, *(rest[0] if rest else ())))
        return math.inf

    with contextlib.ExitStack() as stack:
        for name in filter(functools.partial(hasattr, benchmarker), _CLOCKS):
            setattr(benchmarker, name, functools.partial(keep, getattr(benchmarker, name)))
            stack.callback(delattr, benchmarker, name)
        choice.benchmark(*tensors, out=output)
    return calls[-1]


def _joined(sums: Any, maxima: Any, totals: Any) -> tuple[Any, Any]:
    """Decoding leaves a softmax for each split of the keys, and splits follow the block size."""
    top = maxima.amax(1, keepdim=True)
    weights = (maxima - top).exp2()
    total = (totals * weights).sum(1)
    return (sums * weights[..., None]).sum(1) / total[..., None], total.log2() + top[:, 0]
