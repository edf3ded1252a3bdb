"""Variants that can be told apart in a compiled graph, and a backend that tells which ones ran."""

import time

import torch


def pause(milliseconds):
    """Trials run eagerly, so this sets a variant's time and leaves nothing in a graph."""
    if not torch.compiler.is_dynamo_compiling():
        time.sleep(milliseconds / 1000)


def added(x):
    pause(5)
    return torch.add(x, x)


def multiplied(x):
    return torch.mul(x, 2)


def added_if_short(x):
    """A little faster than the next on short inputs, and a little slower on the others."""
    if not torch.compiler.is_dynamo_compiling():
        pause(6 if len(x) < 10 else 8)
    return torch.add(x, x)


def multiplied_if_long(x):
    pause(7)
    return torch.mul(x, 2)


class Backend:
    def __init__(self, inner="eager"):
        self.graphs = []
        self._ran = []
        self._inner = torch._dynamo.lookup_backend(inner)

    def __call__(self, graph, inputs):
        parts = [part for part in graph.modules() if isinstance(part, torch.fx.GraphModule)]
        code = "".join(part.code for part in parts)
        self.graphs.append(code)
        compiled = self._inner(graph, inputs)

        def run(*args):
            self._ran += [name for name in ("add", "mul") if f"torch.{name}(" in code]
            return compiled(*args)

        return run

    def take(self):
        """The functions, of torch.add and torch.mul, in the graphs that ran since the last call."""
        ran, self._ran = self._ran, []
        return " ".join(ran)
