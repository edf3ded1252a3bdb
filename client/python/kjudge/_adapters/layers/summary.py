"""Says what is accelerated in a model, and what is not and why."""

from collections import Counter
from collections.abc import Iterator, Mapping

from torch import nn

from kjudge._adapters.layers.recognition import Left, way_of
from kjudge._adapters.layers.takeover import STATE, own_class


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items())


def of_layers(model: nn.Module) -> str:
    taken: Counter[str] = Counter()
    left: dict[str, Counter[str]] = {}
    for layer in model.modules():
        name = type(layer).__name__
        if STATE in vars(layer):
            taken[name] += 1
            continue
        reason = "it was not taken over"
        try:
            way_of(layer, own_class(layer))
        except Left as why:
            reason = str(why)
        if next(layer.children(), None) is None or list(layer.parameters(recurse=False)):
            left.setdefault(reason, Counter())[name] += 1
    lines = [f"taken over: {_counted(taken) or 'nothing'}"]
    lines += [f"left to PyTorch, since {why}: {_counted(names)}" for why, names in left.items()]
    return "\n".join(lines)


def of_calls(model: nn.Module) -> Iterator[str]:
    states = (vars(layer)[STATE] for layer in model.modules() if STATE in vars(layer))
    for engine in dict.fromkeys(engine for engine, _ in states):
        picks: dict[str, Counter[str]] = {}
        for site in list(engine.sites.values()):
            for key, variant in list(site.picks.items()):
                picks.setdefault(key.partition(" ")[0], Counter())[variant] += 1
        yield from (f"picks for the problems of {n}: {_counted(each)}" for n, each in picks.items())
        yield from (f"{layer} is left to PyTorch where {why}" for layer, why in engine.notes)
