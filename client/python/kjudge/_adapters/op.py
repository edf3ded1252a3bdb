"""kjudge.Op: the caller's own variants of one computation."""

import copy
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Generic, ParamSpec, TypeVar

from kjudge._adapters.call_keys import positional_key
from kjudge._adapters.external import MOST_VARIANTS, ExternalOp, Request
from kjudge._adapters.reentrant import ReentrantPicks
from kjudge._base import arrays, versions
from kjudge._base.arguments import ProblemBuilder, key_of
from kjudge._base.problem import check_name
from kjudge._client.client import Client
from kjudge._judging import torch_state
from kjudge._judging.compare import Check, Tolerance
from kjudge._judging.copies import Arguments
from kjudge._judging.function_bench import Call
from kjudge._judging.functions import Functions
from kjudge._judging.gradients import held_weights
from kjudge._judging.module_values import ModuleValues
from kjudge._judging.reach import Reach
from kjudge._picks.cache import Pick
from kjudge._picks.candidate import Candidate
from kjudge._picks.choose import Lease
from kjudge._picks.limits import Limits
from kjudge.errors import InvalidArgument

P = ParamSpec("P")
R = TypeVar("R")


class Op(Generic[P, R]):
    """Calls the fastest correct variant, which is found once for all processes.

    The first variant is the default, and the reference that the others are checked against.
    Variants must not communicate between ranks, since only one rank tunes.

    Args:
        name: With a dot, such as "myteam.attention".
        variants: Functions that take the same arguments, by name.
        client: By default, one that is configured from the environment.
        rtol, atol: As in `allclose`. With neither, the error may be a few roundings.
        check: `check(output, reference_output)` in place of the comparison, or False for none.
        revision: Takes the place of the source and constants of all variants, or of those named.
        ignore: Keywords, and positions, of arguments that have no bearing on the pick.
        trials, budget: The most variants to run for one problem, and the most seconds to take.
    """

    def __init__(
        self,
        name: str,
        variants: Mapping[str, Callable[P, R]],
        *,
        client: Client | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        check: Check | bool | None = None,
        revision: str | Mapping[str, str] | None = None,
        ignore: Iterable[str | int] = (),
        trials: int | None = None,
        budget: float | None = None,
    ) -> None:
        if "torch" in sys.modules:
            versions.require("torch")
        self._op = ExternalOp(
            name, "python", client, Tolerance(rtol, atol, check), Limits(trials, budget)
        )
        self._variants = _checked_variants(name, variants)
        self._owner = _module_owning(self._variants.values())
        # The owner's methods as plain functions, which are the same for all of a model's layers.
        self._functions = self._variants if self._owner is None else _functions_of(self._variants)
        self._stated = _stated_revisions(revision, self._variants)
        self._ignored = frozenset([ignore] if isinstance(ignore, str) else ignore)
        # Only to refuse unreadable source now: closures may be complete only by the first call.
        self._compute_revisions(builds=True)
        self._revisions: dict[bool, dict[str, int]] = {}
        self._module_values: ModuleValues | None = None  # From the first call on.
        self._reentrant = ReentrantPicks(next(iter(self._variants)))

    @property
    def name(self) -> str:
        return self._op.name

    @property
    def __name__(self) -> str:
        """Without it `vmap` takes the `repr`, which Dynamo cannot always trace."""
        return self._op.name

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_dynamo_compiling():
            from kjudge._adapters.dynamo import tracing

            return tracing.call(self, args, kwargs)  # type: ignore[no-any-return]
        return self._variants[self._pick(args, kwargs).candidates[0].name](*args, **kwargs)

    def pick(self, /, *args: P.args, **kwargs: P.kwargs) -> Candidate:
        """The variant that a call would use. It tunes if need be, and changes no argument."""
        return self._pick(args, kwargs).candidates[0]

    def __repr__(self) -> str:
        return f"kjudge.Op({self.name!r}, {list(self._variants)})"

    def __deepcopy__(self, memo: dict[int, Any]) -> "Op[P, R]":
        """Variants that are methods go to the copy of their object."""
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(vars(self))
        parts = (self._variants, self._functions, self._owner)
        twin._variants, twin._functions, twin._owner = copy.deepcopy(parts, memo)
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        tolerance, limits = self._op.tolerance, self._op.limits or Limits()
        rebuild = functools.partial(
            Op,
            client=self._op.client,
            rtol=tolerance.rtol,
            atol=tolerance.atol,
            check=tolerance.check,
            revision=self._stated,
            ignore=self._ignored,
            trials=limits.trials,
            budget=limits.budget,
        )
        return rebuild, (self.name, self._variants)

    def _pick(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Pick:
        keyed, keywords = self._relevant(args, kwargs) if self._ignored else (args, kwargs)
        parts = positional_key(keyed)
        if keywords:
            parts += key_of(keywords.values())
            parts.append(tuple(keywords))
        if self._owner is not None:
            parts.append(self._owner.training)
        op = self._op
        if self._module_values is not None and self._module_values.have_changed():
            op.token = object()
        torch = sys.modules.get("torch")
        reader = torch and torch_state.reader(torch)
        state, region = reader.read() if reader else (None, None)
        key = (op.token, state, len(keyed), *parts)
        pick = op.fresh.get(key)
        if region is not None and key in region:
            return region[key]
        if pick is None or (pick.hits >= pick.due and pick.needs_a_look()):
            pick = self._fetch(key, args, kwargs)
        if region is not None:
            region[key] = pick
        pick.hits += 1
        if reader and reader.may_be_in_reentrant_checkpoint():
            return self._reentrant.settle(key, pick)
        return pick

    def _relevant(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        keyed = tuple(() if place in self._ignored else arg for place, arg in enumerate(args))
        return keyed, {name: arg for name, arg in kwargs.items() if name not in self._ignored}

    def _fetch(
        self,
        key: Hashable,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        in_graph: str = "",
        fill: Callable[[], None] = lambda: None,
    ) -> Pick:
        """`fill` gives the arguments their values, which only a trial needs."""
        builder = ProblemBuilder(self.name)
        keyed, keywords = self._relevant(args, kwargs)
        for place, value in enumerate(keyed):
            builder.add_argument(f"arg{place}", value, by_keyword=False)
        for name, value in sorted(keywords.items()):
            builder.add_argument(name, value, by_keyword=True)

        variants: Mapping[str, Callable[..., Any]] = self._variants
        reached_from = self._functions
        if self._owner is not None:
            # As an argument, the module is copied and has its gradients checked.
            builder.add_argument("self", self._owner, by_keyword=False)
            args = (*args, self._owner)
            variants = {name: _unbound(method) for name, method in variants.items()}
        arguments = Arguments(args, kwargs)
        gradients = _add_torch_state(builder, arguments, Reach(reached_from.values()))
        call = Call(variants, arguments, reached_from, gradients)
        if self._module_values is None:
            unstated = [code for name, code in self._variants.items() if name not in self._stated]
            self._module_values = ModuleValues(Reach(unstated))
        if records := [*filter(arrays.is_record, arguments.objects().values())]:
            builder.leave_out_fields(Reach((*reached_from.values(), *records)).assigned_fields)
        reference = next(iter(self._revisions_for(True).values()))

        def make_subject(device: str, lease: Lease) -> Functions:
            fill()
            # Looking for the state that thousands of variants hold would take longer than a batch.
            named = {name: reached_from[name] for name in lease.names}
            own = dataclasses.replace(call, reached_from=named) if lease.order.is_batch else call
            return Functions(own, self._op.tolerance, device, lease)

        request = Request(
            builder,
            arguments.tensors(),
            arguments.device(),
            self._revisions_for,
            make_subject,
            context=(reference, self._module_values.settings),
            in_graph=in_graph,
            parameters=_parameters_of(self._variants),
        )
        pick = self._op.fetch(key, request)
        self._module_values.disown_changes()
        return pick

    def _revisions_for(self, builds: bool) -> dict[str, int]:
        if builds not in self._revisions:
            self._revisions[builds] = self._compute_revisions(builds)
        return self._revisions[builds]

    def _compute_revisions(self, builds: bool) -> dict[str, int]:
        judged_by = self._op.check_parameters()
        return {
            name: self._op.revision(
                name, code, self._stated.get(name), *(judged_by if place else ()), builds=builds
            )
            for place, (name, code) in enumerate(self._variants.items())
        }


def _add_torch_state(builder: ProblemBuilder, arguments: Arguments, reach: Reach) -> bool:
    """Returns whether the call has a backward pass."""
    torch = sys.modules.get("torch")
    given = arguments.tensors(in_objects=False).values()
    reached = (*arguments.tensors().values(), *(tensor for _, tensor in reach.tensors.values()))
    if torch is None or not reached:
        return False
    if any(map(arrays.is_torch, reached)):
        for name, value in torch_state.settings(torch).items():
            builder.refine(name, value)
    if autocast := torch_state.autocast_dtypes(torch):
        (builder.add_attribute if given else builder.refine)("autocast", ",".join(autocast))
    if not torch.is_grad_enabled():
        return False
    if needy := [n for n, t in enumerate(given, 1) if getattr(t, "requires_grad", False)]:
        builder.add_attribute("backward", needy)
    elif held_weights(reach) or any(
        getattr(t, "requires_grad", 0) for t in arguments.tensors().values()
    ):
        builder.refine("backward", "held")
    else:
        return False
    return True


def _parameters_of(variants: Mapping[str, Any]) -> dict[str, str]:
    """The plain keywords of partial functions, which say more than their names may."""
    spelled = {
        name: ",".join(
            f"{keyword}={value}"[:64]
            for keyword, value in list(variant.keywords.items())[:32]
            if isinstance(value, int | float | str) and str(value).isascii()
        )
        for name, variant in variants.items()
        if isinstance(variant, functools.partial) and "=" not in name
    }
    return spelled if len(set(spelled.values())) == len(spelled) else {}


def _module_owning(variants: Iterable[Any]) -> Any:
    """The torch module that all are methods of, if there is one."""
    first, *rest = (variant.__self__ if inspect.ismethod(variant) else None for variant in variants)
    return first if arrays.is_module(first) and all(other is first for other in rest) else None


def _functions_of(methods: Mapping[str, Any]) -> dict[str, Any]:
    return {name: method.__func__ for name, method in methods.items()}


def _unbound(method: Any) -> Callable[..., Any]:
    """Takes its object after the other positional arguments."""
    return lambda *args, **kwargs: method.__func__(args[-1], *args[:-1], **kwargs)


def _checked_variants(op: str, variants: Mapping[str, Callable[P, R]]) -> dict[str, Callable[P, R]]:
    if not isinstance(variants, Mapping) or not 1 <= len(variants) <= MOST_VARIANTS:
        raise InvalidArgument(
            f"{op} needs its variants as a dict of functions by name, 1 to {MOST_VARIANTS} of them"
        )
    for name, variant in variants.items():
        check_name("a variant's name", name)
        if not callable(variant):
            raise InvalidArgument(f"the variant {name} of {op} is not callable: {variant!r}")
    return dict(variants)


def _stated_revisions(
    revision: str | Mapping[str, str] | None, variants: Mapping[str, object]
) -> dict[str, str]:
    if revision is None:
        return {}
    if not isinstance(revision, Mapping):
        return dict.fromkeys(variants, str(revision))
    if unknown := sorted(revision.keys() - variants.keys()):
        raise InvalidArgument(f"revision= names {unknown[0]!r}, which is not a variant")
    return {name: str(text) for name, text in revision.items()}
