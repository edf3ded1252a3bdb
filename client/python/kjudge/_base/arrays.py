"""NumPy arrays and torch tensors, seen as strided views of memory. It never imports torch."""

import dataclasses
import enum
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from kjudge._base.problem import Operand

DTYPES = {
    "float64": "f64",
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "float8_e4m3fn": "f8e4m3",
    "float8_e5m2": "f8e5m2",
    "int64": "i64",
    "int32": "i32",
    "int16": "i16",
    "int8": "i8",
    "uint32": "u32",
    "uint8": "u8",
    "bool": "bool",
}


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_module(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def is_tensor(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_torch(value)


def is_weight(tensor: Any) -> bool:
    return is_torch(tensor) and tensor.is_floating_point() and type(tensor).__name__ == "Parameter"


def is_lazy(value: object) -> bool:
    """Whether it is a lazy module's weight, which has no shape until its first call."""
    return is_torch(value) and bool(sys.modules["torch"].nn.parameter.is_lazy(value))


def is_plain(tensor: Any) -> bool:
    """Whether its values are just what its address, strides and dtype say."""
    if isinstance(tensor, np.ndarray):
        size = tensor.itemsize
        whole_steps = size > 0 and all(stride % size == 0 for stride in tensor.strides)
        return type(tensor) is np.ndarray and not tensor.dtype.hasobject and whole_steps
    torch = sys.modules["torch"]
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.layout == torch.strided
        and not (tensor.is_nested or tensor.is_quantized or tensor.is_conj() or tensor.is_neg())
        and has_data(tensor)
        and not is_freed(tensor)
    )


def is_freed(tensor: Any) -> bool:
    """Whether its storage was shrunk from under it, as FSDP does, so that it must not be read."""
    if isinstance(tensor, np.ndarray) or tensor.layout != sys.modules["torch"].strided:
        return False
    try:
        return bool(tensor.numel() and not tensor.untyped_storage().nbytes())
    except (RuntimeError, ValueError):  # It has no storage of its own, or none yet.
        return False


def has_data(tensor: Any) -> bool:
    """False while torch traces, or maps a function over a batch."""
    if isinstance(tensor, np.ndarray):
        return True
    torch = sys.modules["torch"]
    stand_in = type(tensor).__name__ in ("FakeTensor", "FunctionalTensor")
    return not (
        tensor.is_meta or stand_in or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    )


def library_dtype(tensor: Any) -> str:
    """Such as "float32", in either library."""
    return str(getattr(tensor.dtype, "name", tensor.dtype)).removeprefix("torch.")


def item_bytes(tensor: Any) -> int:
    return int(tensor.dtype.itemsize)


def address_of(tensor: Any) -> int:
    if isinstance(tensor, np.ndarray):
        return int(tensor.__array_interface__["data"][0])
    return int(tensor.data_ptr())


def device_of(tensor: Any) -> str:
    """Empty for host memory."""
    if isinstance(tensor, np.ndarray) or tensor.device.type == "cpu":
        return ""
    return str(tensor.device)


def operand_of(tensor: Any) -> Operand:
    """A dtype that kjudge lacks stands as the integer of its width.

    The offset counts from the start of the allocation. How that start is aligned differs from
    process to process, and so must stay out of a problem.
    """
    size = item_bytes(tensor)
    dtype = DTYPES.get(library_dtype(tensor)) or {1: "u8", 2: "i16", 4: "u32"}.get(size, "i64")
    shapeless = is_lazy(tensor) or getattr(tensor, "is_nested", False)
    shape = () if shapeless else tuple(map(int, tensor.shape))
    if not is_plain(tensor):
        return Operand.contiguous(dtype, shape, device_of(tensor))
    if not isinstance(tensor, np.ndarray):
        return Operand(dtype, shape, tensor.stride(), tensor.storage_offset(), device_of(tensor))
    root = tensor
    while isinstance(root.base, np.ndarray):
        root = root.base
    view = Operand(dtype, shape, tuple(stride // size for stride in tensor.strides))
    offset = (address_of(tensor) - address_of(root)) // size
    return dataclasses.replace(view, offset=max(offset, view.reach()[0]))


def span_of(tensor: Any) -> tuple[int, int]:
    """The addresses of a plain tensor's lowest byte, and of the one past its highest."""
    operand, first, size = operand_of(tensor), address_of(tensor), item_bytes(tensor)
    if 0 in operand.shape:
        return first, first
    before, after = operand.reach()
    return first - before * size, first + (after + 1) * size


def fields_of(value: Any) -> dict[str, Any]:
    slots = [name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ())]
    own = {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
    return own | dict(getattr(value, "__dict__", {}))


def is_record(value: Any) -> bool:
    """Whether it is an object of a program's own, whose fields are data."""
    kind = type(value)
    if kind is types.SimpleNamespace or kind.__name__ == "Namespace":
        return True
    package = str(kind.__module__).partition(".")[0]
    foreign = package in sys.stdlib_module_names or package in (
        "numpy",
        "torch",
        "triton",
        "kjudge",
    )
    return not (foreign or isinstance(value, type | enum.Enum) or is_tensor(value))


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """What is inside lists, tuples, dicts, dataclasses and modules, with paths such as "0.mask"."""
    if isinstance(value, list | tuple):
        children: Any = enumerate(value)
    elif isinstance(value, dict):
        children = sorted(value.items(), key=lambda item: str(item[0]))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        children = [(f.name, getattr(value, f.name, None)) for f in dataclasses.fields(value)]
    elif is_module(value):
        yield path, value
        children = (*value.named_parameters(), *value.named_buffers())
    else:
        yield path, value
        return
    for name, child in children:
        yield from leaves(child, f"{path}.{name}" if path else str(name))


def all_leaves(value: Any, path: str, depth: int = 3) -> Iterator[tuple[str, Any]]:
    """As `leaves`, and after each object what its fields hold, to a depth of a few objects."""
    for place, leaf in leaves(value, path):
        yield place, leaf
        if depth and is_record(leaf) and not is_module(leaf):
            yield from all_leaves(fields_of(leaf), place, depth - 1)
