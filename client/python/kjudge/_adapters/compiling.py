"""kjudge.Op under torch.compile. Dynamo traces `variant_name`, and then the variant itself."""

from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar

from kjudge._adapters.op import OPS_BY_HANDLE, Op


@torch.compiler.assume_constant_result
def _needs_one_graph() -> bool:
    from torch._dynamo.symbolic_convert import InstructionTranslator

    return bool(InstructionTranslator.current_tx().one_graph)


@torch.compiler.disable
def _name_at_each_call(op: Op[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    return op._pick(args, kwargs).candidates[0].name


@torch.compiler.assume_constant_result
def _name_while_compiling(handle: str, structure: Any, *leaves: Any) -> str:
    args, kwargs = _unflatten(structure, iter(leaves))
    return OPS_BY_HANDLE[handle]._pick(args, kwargs).candidates[0].name


def _flatten(value: Any, leaves: list[Any]) -> Any:
    """Dynamo gives real values only for tensors that are arguments themselves."""
    if isinstance(value, (list, tuple)):  # An older Dynamo cannot trace a union of types.
        return tuple([_flatten(item, leaves) for item in value])
    if isinstance(value, dict):
        return ("dict", _flatten(tuple(value.items()), leaves))
    if isinstance(value, torch.Tensor):
        # The pick holds for this shape alone, so another must compile again.
        for size in value.shape:
            guard_scalar(size)
    elif isinstance(value, (int, float, torch.SymInt, torch.SymFloat)):
        value = guard_scalar(value)
    leaves.append(value)
    return None


def _unflatten(structure: Any, leaves: Any) -> Any:
    if structure is None:
        return next(leaves)
    if structure[:1] == ("dict",):
        return dict(_unflatten(structure[1], leaves))
    return tuple(_unflatten(part, leaves) for part in structure)


def variant_name(op: Op[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    """Breaks the graph where that is allowed, so that bans, epochs and new shapes take effect."""
    if not _needs_one_graph():
        return str(_name_at_each_call(op, args, kwargs))
    leaves: list[Any] = []
    structure = _flatten((args, kwargs), leaves)
    return str(_name_while_compiling(op._handle, structure, *leaves))
