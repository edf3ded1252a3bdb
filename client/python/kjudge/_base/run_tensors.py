"""What a run of a built-in op asks of the caller's tensors, on the daemon or here."""

import importlib
import sys
from typing import Any

import numpy as np

from kjudge._base import arrays
from kjudge._base.problem import Operand
from kjudge.errors import InvalidArgument

_LIBRARY_DTYPES = {ours: theirs for theirs, ours in arrays.DTYPES.items()}


def is_usable(tensor: Any) -> bool:
    """Whether a kernel can read it where it is."""
    if isinstance(tensor, np.ndarray) and not (tensor.dtype.isnative and tensor.flags.aligned):
        return False
    return arrays.is_plain(tensor)


def is_dense(tensor: Any) -> bool:
    is_numpys = isinstance(tensor, np.ndarray)
    return is_usable(tensor) and (
        tensor.flags.c_contiguous if is_numpys else tensor.is_contiguous()
    )


def dense_copy(tensor: Any) -> Any:
    """On its own device. A tensor that is dense already may be its own copy."""
    if isinstance(tensor, np.ndarray):
        return np.array(tensor, tensor.dtype.newbyteorder("="), order="C")
    if arrays.is_freed(tensor):
        raise InvalidArgument("a tensor's storage has been freed")
    dense = tensor.detach().to_dense().resolve_neg().contiguous()
    plain = sys.modules["torch"].Tensor
    if type(dense).__torch_dispatch__ is not plain.__torch_dispatch__:
        kind = type(tensor).__name__
        raise InvalidArgument(f"a {kind}'s values are not in its own memory; pass a plain tensor")
    return dense.as_subclass(plain)


def dtype_like(example: Any, output: Operand) -> Any:
    """The output's dtype, in the example's library."""
    name = _LIBRARY_DTYPES.get(output.dtype, output.dtype)
    if not isinstance(example, np.ndarray):
        return getattr(sys.modules["torch"], name)
    try:
        if not hasattr(np, name) and name != "bool":
            importlib.import_module("ml_dtypes")
    except ImportError:
        raise InvalidArgument(
            f"NumPy has no {name}; install ml_dtypes, or pass torch tensors"
        ) from None
    return np.dtype(name)


def refuse_a_mask(tensor: Any) -> None:
    if isinstance(tensor, np.ma.MaskedArray):
        raise InvalidArgument("kernels would ignore a masked array's mask; pass its filled()")
    if arrays.is_torch(tensor) and isinstance(tensor, sys.modules["torch"].masked.MaskedTensor):
        raise InvalidArgument("kernels would ignore a masked tensor's mask; pass its to_tensor()")


def check_out(out: Any, output: Operand) -> None:
    refuse_a_mask(out)
    fits = arrays.is_tensor(out) and arrays.DTYPES.get(arrays.library_dtype(out)) == output.dtype
    if not fits or tuple(out.shape) != output.shape:
        got = arrays.operand_of(out) if arrays.is_tensor(out) else type(out).__name__
        raise InvalidArgument(f"out must be {output}, got {got}")
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise InvalidArgument("out is read-only")
