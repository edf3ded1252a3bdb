"""What a trial tests: how to call a variant, and what to compare afterwards."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from kjudge import _tensors
from kjudge._compare import Comparison, largest_magnitude
from kjudge._copies import Arguments, Copier
from kjudge._timing import Sample


class BackwardFailed(Exception):
    pass


@dataclass
class Outcome:
    output: Any
    arguments: dict[str, Any]  # The tensors, as the call left them.
    gradients: tuple[Any, ...] = ()

    def compare(self, expected: "Outcome", comparison: Comparison) -> None:
        comparison.compare_output(self.output, expected.output)
        comparison.compare("after the call, argument", self.arguments, expected.arguments)
        # A gradient that should be 0 is rounding noise, on the scale of the others.
        noise_scale = largest_magnitude(expected.gradients) / 100
        comparison.compare("gradient", self.gradients, expected.gradients, noise_scale)


class Subject:
    """Python functions, with their backward pass if `copier` tracks gradients."""

    any_reference = False
    has_own_timing = False

    def __init__(self, variants: Mapping[str, Callable[..., Any]], copier: Copier) -> None:
        self.variants = variants
        self.copier = copier
        self._seeds: dict[Any, Any] = {}

    def observe(self, name: str, arguments: Arguments) -> Outcome:
        output, gradients = self.call(name, arguments)
        return Outcome(output, arguments.tensors(), gradients)

    def call(self, name: str, arguments: Arguments) -> Any:
        """What is timed."""
        output = self.variants[name](*arguments.args, **arguments.kwargs)
        try:
            return output, self._backward(output, arguments) if arguments.gradient_leaves else ()
        except RuntimeError as error:
            raise BackwardFailed(str(error)) from error

    def own_timing(self, name: str, arguments: Arguments) -> Sample:
        """With `has_own_timing`: the caller's own benchmark, in place of all sampling."""
        raise NotImplementedError

    def _backward(self, output: Any, arguments: Arguments) -> tuple[Any, ...]:
        torch = sys.modules["torch"]
        results = [leaf for _, leaf in _tensors.leaves(output) if _tensors.is_torch(leaf)]
        # A variant that returns no tensor works in place.
        results = [
            r for r in results or arguments.tensors().values() if getattr(r, "requires_grad", 0)
        ]
        gradients = [None] * len(arguments.gradient_leaves)
        if results:
            # Not `backward`, which would add to the gradients of weights that a variant holds.
            gradients = torch.autograd.grad(
                results,
                arguments.gradient_leaves,
                [self._seed(place, result) for place, result in enumerate(results)],
                allow_unused=True,
            )
        pairs = zip(gradients, arguments.gradient_leaves, strict=True)
        return tuple(torch.zeros_like(leaf) if found is None else found for found, leaf in pairs)

    def _seed(self, place: int, result: Any) -> Any:
        """Random, since ones would hide errors: softmax's gradient would be 0."""
        torch = sys.modules["torch"]
        key = (place, result.shape, result.dtype, result.device)
        if key not in self._seeds:
            generator = torch.Generator().manual_seed(place)
            self._seeds[key] = torch.randn(result.shape, generator=generator, device="cpu").to(
                result
            )
        return self._seeds[key]
