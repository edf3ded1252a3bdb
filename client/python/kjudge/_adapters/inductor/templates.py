"""Inductor's choices for a product, a convolution or attention, made while it lowers a graph."""

import copy
import functools
import re
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import sympy  # type: ignore[import-untyped]
import torch
from torch._inductor import config, ir, select_algorithm

from kjudge._adapters.inductor.contest import Contest, code_of, decide, spell_sizes, variant_name
from kjudge._adapters.inductor.template_bench import Site, is_library_call
from kjudge._adapters.inductor.template_judge import Choices
from kjudge._judging import torch_state

_SLOWER_THAN_ANY_FUSION = 1e9  # In milliseconds.
# These lines of a Triton template name the device's ordinal and the process's settings.
_METADATA = re.compile(r"^\s*(triton_meta|inductor_meta)=.*$", re.MULTILINE)


def settle(original: Callable[..., Any], call: Mapping[str, Any]) -> Callable[[], Any] | None:
    """Takes a call of Inductor's selector, and returns the call to make in its place, if any."""
    if _is_left_to_inductor(call):
        return None
    selector, choices = copy.copy(call["self"]), call["choices"]
    for preprocess in getattr(selector, "preprocessing_fns", ()):
        choices = preprocess(choices)
    selector.preprocessing_fns = []
    call = {**call, "self": selector, "choices": choices}
    if len(choices) < 2:
        return functools.partial(original, **call)
    site = Site(
        selector,
        call["name"],
        _named(sorted(choices, key=lambda choice: not is_library_call(choice))),
        call["input_nodes"],
        call["layout"],
        call.get("input_gen_fns"),
    )
    name = decide(_describe(site), functools.partial(Choices, site), site.inductors_time)
    if not name:
        return functools.partial(original, **call)
    winner = site.choices[name]
    may_defer = call.get("return_multi_template") and site.generators is None
    is_pipelined = getattr(config, "pipeline_max_autotune_gemm", False)
    if may_defer and not is_pipelined and isinstance(winner, ir.TritonTemplateCallerBase):
        return functools.partial(_defer, original, call, winner, next(iter(site.choices.values())))
    return functools.partial(original, **call | {"choices": [winner]})


def _is_left_to_inductor(call: Mapping[str, Any]) -> bool:
    """Where it times nothing, times on all ranks at once, or is told what to choose from."""
    return bool(
        getattr(config, "deterministic", False)
        or call.get("is_collective")
        or getattr(config, "multi_kernel_hints", None)
        or config.test_configs.autotune_choice_name_regex
        or config.test_configs.autotune_choice_desc_regex
    )


def _defer(original: Callable[..., Any], call: Mapping[str, Any], winner: Any, default: Any) -> Any:
    """Keeps Inductor's test that a fused kernel compiles and fits, but lets no timing decide."""
    selector = call["self"]
    selector.feedback_saver_fns = []
    selector.make_precompile_fn = lambda *_, **__: dict
    selector.lookup = lambda *_, **__: {winner: _SLOWER_THAN_ANY_FUSION}
    result = original(**{**call, "choices": [winner, default]})
    buffer = (result[0] if isinstance(result, tuple) else result).data.data
    if isinstance(buffer, ir.MultiTemplateBuffer):
        vars(buffer)["get_min_choice"] = lambda *_, **__: (winner, _SLOWER_THAN_ANY_FUSION)
    return result


def _named(choices: list[Any]) -> dict[str, Any]:
    """By kind, and by the settings in which choices of one kind differ."""
    kinds = [
        f"extern.{choice.name}" if is_library_call(choice) else re.sub(r"_\d+$", "", choice.name)
        for choice in choices
    ]
    settings = [choice.description.split(", ") for choice in choices]
    uses = Counter((kind, s) for kind, own in zip(kinds, settings, strict=True) for s in set(own))
    named: dict[str, Any] = {}
    for choice, kind, own in zip(choices, kinds, settings, strict=True):
        telling = [s for s in own if s and uses[kind, s] < kinds.count(kind)]
        name = variant_name(",".join([kind, *telling]))
        twins = (name if twin == 1 else f"{name}~{twin}" for twin in range(1, len(choices) + 1))
        named[next(twin for twin in twins if twin not in named)] = choice
    return named


def _describe(site: Site) -> Contest:
    layouts = [*(node.get_layout() for node in site.input_nodes), site.layout]
    dtypes = [*(node.get_dtype() for node in site.input_nodes), site.layout.dtype]
    operands = tuple(
        (
            dtype,
            spell_sizes(layout.size),
            spell_sizes(layout.stride),
            spell_sizes([layout.offset])[0],
        )
        for dtype, layout in zip(dtypes, layouts, strict=True)
    )
    attributes = {"code": code_of(map(_code, site.choices.values()))} | torch_state.settings(torch)
    if dynamic := [
        f"{place}.{axis}"
        for place, layout in enumerate(layouts, 1)
        for axis, size in enumerate(layout.size)
        if sympy.sympify(size).free_symbols
    ]:
        attributes["dynamic"] = "axes:" + ",".join(dynamic)
    device = "" if site.layout.device.type == "cpu" else str(site.layout.device)
    return Contest(site.name, tuple(site.choices), device, tuple(attributes.items()), operands)


def _code(choice: Any) -> str:
    if isinstance(choice, select_algorithm.TritonTemplateCaller):
        return _METADATA.sub("", Path(choice.bmreq.module_path).read_text()) + choice.description
    return str(choice.hash_key())
