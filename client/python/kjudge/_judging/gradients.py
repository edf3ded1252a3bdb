"""A variant's backward pass, which leaves no gradient in any weight and calls no hook."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from kjudge._base import arrays
from kjudge._judging.compare import gradient_name
from kjudge._judging.copies import Arguments
from kjudge._judging.reach import Reach
from kjudge._judging.subject import BackwardFailed


def _nodes_behind(nodes: list[Any]) -> set[Any]:
    behind = set()
    while nodes:
        for node, _ in nodes.pop().next_functions:
            if node is not None and node not in behind:
                behind.add(node)
                nodes.append(node)
    return behind


def held_weights(reach: Reach) -> dict[str, Any]:
    """Those that need gradients. None do if a graph from outside the call leads to one of them."""
    needy = [pair for pair in reach.tensors.values() if getattr(pair[1], "requires_grad", False)]
    tensors = [tensor for _, tensor in needy]
    if any(arrays.is_freed(t) or arrays.is_lazy(t) or t.retains_grad for t in tensors):
        return {}
    earlier = _nodes_behind([tensor.grad_fn for tensor in tensors if not tensor.is_leaf])
    edge_of = sys.modules["torch"].autograd.graph.get_gradient_edge if earlier else None
    if edge_of and any(edge_of(tensor).node in earlier for tensor in tensors):
        return {}
    return {f"{path} (held {n})": tensor for n, (path, tensor) in enumerate(needy, 1)}


class Backward:
    def __init__(self, reach: Reach | None) -> None:
        self._held = held_weights(reach) if reach else {}
        self._seeds: dict[Any, Any] = {}

    def gradients(self, output: Any, arguments: Arguments) -> dict[str, Any]:
        """By the name of their part; none if nothing needs them."""
        leaves = {f"argument {path}": leaf for path, leaf in arguments.gradient_leaves.items()}
        if not (leaves := leaves | self._held):
            return {}
        torch = sys.modules["torch"]
        results = [leaf for _, leaf in arrays.all_leaves(output, "") if arrays.is_torch(leaf)]
        # A variant that returns no tensor works in place.
        results = [
            r for r in results or arguments.tensors().values() if getattr(r, "requires_grad", 0)
        ]
        found = [None] * len(leaves)
        if results:
            # Given tensors, `grad` would turn off the mode that poisons allocations.
            edge_of = torch.autograd.graph.get_gradient_edge
            try:
                with self._hooks_removed():
                    found = torch.autograd.grad(
                        [edge_of(result) for result in results],
                        [edge_of(leaf) for leaf in leaves.values()],
                        [self._seed(place, result) for place, result in enumerate(results)],
                        allow_unused=True,
                    )
            except RuntimeError as error:
                raise BackwardFailed(str(error)) from error
        return {
            gradient_name(name): torch.zeros_like(leaf) if gradient is None else gradient
            for gradient, (name, leaf) in zip(found, leaves.items(), strict=True)
        }

    @contextlib.contextmanager
    def _hooks_removed(self) -> Iterator[None]:
        tables = [
            weight._backward_hooks for weight in self._held.values() if weight._backward_hooks
        ]
        saved = [dict(table) for table in tables]
        try:
            for table in tables:
                table.clear()
            yield
        finally:
            for table, hooks in zip(tables, saved, strict=True):
                table.update(hooks)

    def _seed(self, place: int, result: Any) -> Any:
        """Random, since ones would hide errors: softmax's gradient would be 0.

        It is exact in every dtype, so that a run in a higher precision gets the same.
        """
        torch = sys.modules["torch"]
        key = (place, result.shape, result.dtype, result.device)
        if key not in self._seeds:
            generator = torch.Generator().manual_seed(place)
            values = torch.randn(
                result.shape, generator=generator, device="cpu", dtype=torch.float32
            )
            self._seeds[key] = values.bfloat16().to(result)
        seed = self._seeds[key]
        # A backward pass may work in place.
        return seed.clone()
