"""One call of an op in a graph, and its pick for whatever the compiled function is called with."""

import contextlib
import functools
import sys
import weakref
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from kjudge._adapters.dynamo import parts
from kjudge._adapters.dynamo.inputs import Inputs, Locals, Namespace
from kjudge._adapters.dynamo.parts import Call, Computed, Constant, Given, Nest
from kjudge._adapters.dynamo.replay import replay
from kjudge._adapters.op import Op
from kjudge._base.arguments import key_of
from kjudge._client.client import default_client
from kjudge._judging import elements, torch_state
from kjudge._judging.subject import Unjudgeable
from kjudge._picks.cache import CAPACITY, Pick
from kjudge.errors import Error

AnyOp = Op[..., Any]


@dataclass(frozen=True)
class _Modes:
    """Those at the call, which the compiled function may have changed on its way there."""

    gradients: bool
    autocast: tuple[tuple[str, bool, torch.dtype], ...]

    @staticmethod
    def now() -> "_Modes":
        kinds = ("cpu", "cuda")
        autocast = ((k, torch.is_autocast_enabled(k), torch.get_autocast_dtype(k)) for k in kinds)
        return _Modes(torch.is_grad_enabled(), tuple(autocast))

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch._C._EnableTorchFunction())  # Guards run without.
            stack.enter_context(torch.set_grad_enabled(self.gradients))
            for kind, enabled, dtype in self.autocast:
                if enabled or torch.is_autocast_enabled(kind):
                    stack.enter_context(torch.autocast(kind, dtype, enabled))
            yield


class Site:
    """It holds neither the op nor any tensor, so one graph serves all the layers of a model."""

    def __init__(self, namespace: Namespace, op: AnyOp, op_source: str, call: Call | None) -> None:
        """Without a `call`, its arguments are unknown, and it cannot be tuned."""
        self.compiled = ""  # The variant in the graph.
        self.untraceable: frozenset[str] = frozenset()
        self._namespace = namespace
        self._call = call
        self._modes = _Modes.now()
        self._state = torch_state.reader(torch).read()[0]
        self._fixed_op: Any = None if op_source else op
        args, kwargs = op._relevant(*call) if call else ((), {})
        keyed = [Constant(()) if part == () else part for part in args]
        self._keyed = Nest(dict, (*keyed, *kwargs.values()), (*range(len(args)), *kwargs))
        symbols = {text for part in parts.formulas([self._keyed]) for _, text in part.sources}
        given = [part.source for part in parts.leaves([self._keyed]) if isinstance(part, Given)]
        sizes = f"({''.join(f'{symbol}, ' for symbol in symbols)})"
        self._read = namespace.reader([op_source or "None", sizes, *given])
        self._descriptions: dict[Hashable, str] = {}  # By the symbols' values.
        self._modules: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        self._first_key: Hashable = None
        self._confirmed_epoch = -1

    def look_up(self, frame: Locals, prefer: str = "") -> tuple[AnyOp, Hashable, Pick]:
        """The op, and its key and pick. It tunes if need be."""
        op, sizes, *given = self._read(frame)
        op = op or self._fixed_op
        if op._module_values is not None and op._module_values.have_changed():
            op._op.token = object()
        description = self._descriptions.get(sizes) or self._describe(sizes, frame)
        key: Any = (op._op.token, description, op._owner is not None and op._owner.training)
        if given:
            key += (*key_of(map(self._stand_in, given)),)
        if self._call is None:
            key = (op._op.token, "traced")  # Where `ExternalOp.fetch` keeps such a pick.
        pick = op._op.fresh.get(key)
        if pick is None or (pick.hits >= pick.due and pick.needs_a_look()):
            with self._modes.entered():
                pick = self._fetch(op, key, Inputs(self._namespace, frame), prefer)
        return op, key, pick

    def variant_for(self, op: AnyOp, pick: Pick) -> str:
        """The pick, or what takes its place on every rank if Dynamo cannot trace it."""
        if pick.name not in self.untraceable:
            return pick.name
        default = next(iter(op._variants))
        ranked = {c.name for c in pick.candidates if c.verified or c.name == default}
        if pick.guessed or pick.revision is None:  # Its list is not the daemon's.
            ranked.add(default)
        return next((name for name in op._variants if name in ranked - self.untraceable), pick.name)

    def confirm(self, key: Hashable, pick: Pick) -> None:
        """The graph is about to run."""
        self._first_key = self._first_key or key
        self._confirmed_epoch = pick.epoch

    def _describe(self, sizes: Hashable, frame: Locals) -> str:
        if len(self._descriptions) >= CAPACITY:
            self._descriptions.clear()
        arguments = parts.describe(self._keyed, Inputs(self._namespace, frame))
        return self._descriptions.setdefault(sizes, sys.intern(repr((self._state, arguments))))

    def _stand_in(self, value: Any) -> Any:
        """A module is read once, which is slow. Dynamo guards whatever a variant uses of it."""
        if not isinstance(value, torch.nn.Module):
            return value
        return self._modules.get(value) or self._modules.setdefault(value, repr(key_of([value])))

    def _fetch(self, op: AnyOp, key: Hashable, inputs: Inputs, prefer: str) -> Pick:
        if self._call is None:
            return op._fetch(op._op.token, (FakeTensorMode().from_tensor(torch.empty(0)),), {})
        tensors: dict[Computed, torch.Tensor] = {}
        args = tuple(parts.make(part, inputs, tensors) for part in self._call[0])
        kwargs = {name: parts.make(part, inputs, tensors) for name, part in self._call[1].items()}
        fetch = functools.partial(op._fetch, key, args, kwargs, prefer or self._kept(op, key))
        fill = functools.cache(functools.partial(_fill, tensors, inputs))
        try:
            known = op._op.fresh.get(key)
            if known and known.postponement and known.hits >= known.postponement.due:
                fill()  # To see whether the values are real by now.
            return fetch(fill)
        except (Error, Warning):
            raise
        except Exception as error:
            why = Unjudgeable(f"its trial under torch.compile raised {error!r}")

        def decline() -> None:
            raise why

        return fetch(decline)  # The graph may run well all the same, in the real state.

    def _kept(self, op: AnyOp, key: Hashable) -> str:
        """The graph's first problem, and an epoch's, are picked freely, and the others follow."""
        epoch = (op._op.client or default_client())._picker.cache.epoch
        is_free = key == self._first_key or epoch != self._confirmed_epoch
        return "" if is_free else self.compiled


def _fill(tensors: dict[Computed, torch.Tensor], inputs: Inputs) -> None:
    """Floats that cannot be computed are left as zeros, for which a trial draws fresh values."""
    targets = {part: elements.distinct(tensor.detach()) for part, tensor in tensors.items()}
    for target in targets.values():
        target.zero_()
    by_step = {part.step: part for part in tensors if part.step is not None}
    devices = {str(part.device) for part in tensors if part.device.type != "cpu"} or {"cpu"}
    generators = [torch_state.RandomState(device) for device in devices]
    try:
        with torch_state.unobserved():
            for step, value in replay(by_step, inputs):
                target = targets[by_step[step]]
                target.copy_(value.detach()[tuple(map(slice, target.shape))])
                del targets[by_step[step]]
    finally:
        for state in generators:
            state.restore()
    if not all(map(elements.is_float, targets.values())):
        raise Unjudgeable("its indices or masks could not be computed outside the graph")
