"""kjudge.Client."""

import contextlib
import functools
import math
import operator
import os
import sys
import threading
import weakref
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, cast, get_args

import numpy as np
from google.protobuf.message import Message

from kjudge._base import arrays, fork, hardware
from kjudge._base.arguments import spell_built_in_value, spell_value
from kjudge._base.problem import Operand, Problem, Requirements, check_name
from kjudge._base.warn import warn
from kjudge._client.rule_origin import check_reason, user_at_host
from kjudge._client.runner import Runner
from kjudge._launch.job import current_job
from kjudge._local.runner import LocalRunner, Order
from kjudge._picks.cache import Revision
from kjudge._picks.candidate import Candidate, ImplId, impl_id_message
from kjudge._picks.limits import timeout_from_environment
from kjudge._picks.lock import LockFile, format_lock
from kjudge._picks.picker import OnUnreachable, Picker, Settings
from kjudge._transport.address import Address
from kjudge._transport.connection import Connection
from kjudge._transport.credentials import Credentials
from kjudge._transport.failover import Daemons
from kjudge.errors import InvalidArgument, NotFound, Refused
from kjudge.v1 import dispatch_pb2, sharing_pb2, types_pb2


@dataclass(frozen=True)
class Status:
    """A daemon's health, and its store's."""

    server: str  # The address that answered.
    measurements: int
    store: str  # A file, or a database's address without its password.
    store_revision: int  # The last of the store's records that this daemon has read.
    unstored: int  # Records that it holds in memory until the store can take them.
    store_error: str  # Empty while the store can be read and written.


class Client:
    """A connection to a daemon, made on first use and restored when the daemon returns.

    It is thread-safe, and can be used after `fork`. The first four arguments default to
    KJUDGE_SERVER, KJUDGE_JOB, KJUDGE_LOCK and KJUDGE_ON_UNREACHABLE.

    Args:
        server: "unix:PATH" or "HOST:PORT", or several to fail over in that order, in a list or
            with commas between them; otherwise the user's own daemon, which is started if
            none runs.
        job: Every client of a job gets the same picks. Empty is no job.
        lock: A file from `kjudge job export` to take picks from, in place of the daemon.
        on_unreachable: What to do about a new problem while the daemon is away. "agree", the
            default in a job, settles it through torch.distributed, or else waits. "fallback", the
            default outside one, takes an Op's default variant. "strict" raises Unreachable.
        timeout: How many seconds to wait for each daemon that does not answer.
        tuning_timeout: How many to wait for tuning, or in "agree" mode for the daemon; otherwise
            KJUDGE_TUNING_TIMEOUT, or 300, and for a Triton kernel until a config is verified.
        threads: The CPU thread budget; otherwise OMP_NUM_THREADS, or the usable CPUs.
        tls_ca: The authority that signed the daemon's certificate; otherwise KJUDGE_TLS_CA, then
            the system's. This file and the next three are read once, and any of them turns TLS on.
        tls_cert: This client's certificate. If it and the next two are all left out, they come from
            KJUDGE_TLS_CERT, KJUDGE_TLS_KEY, and KJUDGE_TOKEN_FILE or KJUDGE_TOKEN.
        tls_key: The certificate's key.
        token_file: A file with this client's token, in place of a certificate.
    """

    def __init__(
        self,
        server: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
        *,
        job: str | None = None,
        lock: str | os.PathLike[str] | None = None,
        on_unreachable: OnUnreachable | None = None,
        timeout: float = 10,
        tuning_timeout: float | None = None,
        threads: int | None = None,
        tls_ca: str | os.PathLike[str] | None = None,
        tls_cert: str | os.PathLike[str] | None = None,
        tls_key: str | os.PathLike[str] | None = None,
        token_file: str | os.PathLike[str] | None = None,
    ) -> None:
        job = current_job() if job is None else job
        lock = os.environ.get("KJUDGE_LOCK", "") if lock is None else os.fspath(lock)
        mode = on_unreachable or os.environ.get("KJUDGE_ON_UNREACHABLE")
        mode = mode or ("agree" if job != "" else "fallback")
        if mode not in get_args(OnUnreachable):
            raise InvalidArgument(
                f'on_unreachable must be "agree", "fallback" or "strict", got {mode!r}'
            )
        tuning_timeout = timeout_from_environment() if tuning_timeout is None else tuning_timeout
        if not (0 < timeout <= 1e6 and 0 <= (tuning_timeout or 0) <= 1e6):
            raise InvalidArgument(
                f"timeouts must be from 0 to 1e6 seconds, got {timeout} and {tuning_timeout}"
            )
        if threads is not None and not 1 <= operator.index(threads) <= 4096:
            raise InvalidArgument(f"threads must be from 1 to the limit of 4096, got {threads}")
        addresses = _addresses_in(server or os.environ.get("KJUDGE_SERVER", ""))
        credentials = Credentials()
        if not all(address.path for address in addresses):
            credentials = Credentials.read(tls_ca, tls_cert, tls_key, token_file)
        settings = Settings(
            job=check_name("the job's name", job) if job != "" and not lock else "",
            lock=LockFile(os.path.abspath(lock)) if lock else None,
            on_unreachable=cast(OnUnreachable, mode),
            tuning_timeout=tuning_timeout,
            threads=threads or hardware.thread_budget(),
        )
        self._connection = Connection(Daemons(addresses, credentials), timeout)
        self._picker = Picker(self._connection, settings)
        self._runner = Runner(self._connection)
        self._local = LocalRunner(self._picker)
        self._warm = self._local.warm
        self._close = weakref.finalize(self, _close, self._picker, self._runner)

    def pick(
        self,
        op: str,
        /,
        *tensors: Any,
        deterministic: bool = False,
        max_error: float | None = None,
        **attributes: Any,
    ) -> list[Candidate]:
        """The candidates for an op on NumPy arrays or torch tensors, best first.

        `op` alone may be a whole problem on one line. Answers are cached. In a job, a new problem
        waits for tuning, and the job's pick is first.
        """
        operands = [arrays.operand_of(tensor) for tensor in _checked(op, tensors)]
        problem = _problem_of(op, operands, attributes)
        return list(self._ranked(problem, Requirements(deterministic, max_error)))

    def run(
        self,
        op: str,
        /,
        *tensors: Any,
        out: Any = None,
        kernel: str | ImplId | None = None,
        local: bool = False,
        deterministic: bool = False,
        max_error: float | None = None,
        **attributes: Any,
    ) -> Any:
        """Runs a built-in op's pick, or the `kernel` with that name or ImplId. It has no gradient.

        On the daemon, nothing is copied if the tensors and `out` come from `empty`, and it raises
        Unreachable while the daemon is away. With `local` it runs in this process, on the tensors'
        own memory, and a repeated call asks the daemon nothing.
        """
        site: Hashable = op
        if local:
            try:
                if attributes or kernel is not None or deterministic or max_error is not None:
                    site = (op, kernel, deterministic, max_error, *attributes.items())
                if (result := self._warm[site].run(0, out, tensors)) is not None:
                    return result
            except (KeyError, TypeError):
                pass
        checked = _checked(op, tensors)
        if "." in op.partition(" ")[0]:
            raise InvalidArgument(f"{op} is an external op, which only its own kjudge.Op runs")
        if not checked:
            raise InvalidArgument(f"run needs the tensors for {op}")
        if _wants_gradient(checked):
            warn(f"no gradient flows through run({op!r}); call it inside a torch.autograd.Function")
        requirements = Requirements(deterministic, max_error)
        named = _kernel_fields(kernel)
        if local:
            may_be_warm = all(map(_is_constant, attributes.values())) and not _wants_gradient(
                checked
            )
            order = Order(
                _problem_of(op, (), attributes), requirements, kernel, site if may_be_warm else None
            )
            return self._local.run(order, checked, out)
        inputs = [self._runner.prepare(tensor) for tensor in checked]
        problem = _problem_of(op, [item.operand for item in inputs], attributes)
        constraints = self._picker.constraints(requirements, self._picker.cache.epoch)
        start = {"constraints": constraints, **named}
        *others, last = [None] if named else self._picks_to_run(problem, requirements)
        with self._picker.reaching_the_daemon():
            # Only the daemon knows which of a lock file's picks is for its hardware.
            for locked in others:
                with contextlib.suppress(Refused):
                    return self._runner.run(
                        problem, inputs, start | {"locked": locked}, out, checked[0]
                    )
            return self._runner.run(problem, inputs, start | {"locked": last}, out, checked[0])

    def empty(self, shape: int | Sequence[int], dtype: Any = "float32") -> Any:
        """A zeroed array in memory that the daemon can use; a tensor if `dtype` is torch's."""
        extents = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
        if any(extent < 0 for extent in extents):
            raise InvalidArgument(f"the shape {extents} has a negative extent")
        torch = sys.modules.get("torch")
        if torch is not None and isinstance(dtype, torch.dtype):
            memory = self._runner.channel.allocate(max(math.prod(extents), 1) * dtype.itemsize)
            return torch.from_numpy(memory).view(dtype)[: math.prod(extents)].view(extents)
        size = math.prod(extents) * np.dtype(dtype).itemsize
        return self._runner.channel.allocate(size)[:size].view(dtype).reshape(extents)

    def set_epoch(self, epoch: int) -> None:
        """A job's picks move only with its epoch, so every rank must set it at the same step."""
        if not 0 <= operator.index(epoch) < 1 << 64:
            raise InvalidArgument(f"an epoch must be 0 or more, got {epoch}")
        self._picker.cache.set_epoch(operator.index(epoch))

    def pin(self, problem: str, name: str, *, reason: str = "") -> None:
        """Puts a kernel first for a problem, which is a line such as `Candidate.problem`."""
        kernel = check_name("the kernel's name", name)
        line = types_pb2.Problem(line=problem)
        request = dispatch_pb2.SetPinRequest(
            problem=line, kernel=kernel, reason=check_reason(reason), who=user_at_host()
        )
        self._set_rule("SetPin", request)

    def unpin(self, problem: str) -> None:
        self._set_rule(
            "SetPin", dispatch_pb2.SetPinRequest(problem=types_pb2.Problem(line=problem))
        )

    def ban(self, op: str, name: str, *, reason: str = "") -> None:
        """Rules a kernel out in every client, running ones too."""
        request = dispatch_pb2.SetBanRequest(
            op=op, kernel=name, reason=check_reason(reason), who=user_at_host()
        )
        self._set_rule("SetBan", request)

    def unban(self, op: str, name: str) -> None:
        """Lifts a kernel's ban and quarantine, and forgets its failures."""
        self._set_rule("SetBan", dispatch_pb2.SetBanRequest(op=op, kernel=name, lift=True))

    def jobs(self) -> list[str]:
        request = sharing_pb2.ListJobsRequest()
        response = self._connection.call("ListJobs", request, sharing_pb2.ListJobsResponse)
        return [job.name for job in response.jobs]

    def export_job(self, job: str) -> str:
        """The text of a lock file."""
        request = sharing_pb2.GetJobRequest(name=job)

        def attempt(address: Address) -> sharing_pb2.Job:
            whole = sharing_pb2.Job()
            call = self._connection.open(address, "GetJob", [request], sharing_pb2.GetJobResponse)
            with contextlib.closing(call):
                while (part := call.read(self._connection.timeout)) is not None:
                    whole.MergeFrom(part.job)
            return whole

        return format_lock(self._connection.persist(attempt, self._connection.deadline()))

    def delete_job(self, job: str) -> None:
        request = sharing_pb2.DeleteJobRequest(name=job)
        self._connection.call("DeleteJob", request, sharing_pb2.DeleteJobResponse)

    def status(self) -> Status:
        request = dispatch_pb2.GetStatusRequest()
        reply = self._connection.call("GetStatus", request, dispatch_pb2.GetStatusResponse)
        return Status(
            server=str(self._connection.daemons.current),
            measurements=reply.measurements,
            store=reply.store,
            store_revision=reply.store_revision,
            unstored=reply.unstored,
            store_error=reply.store_error,
        )

    def close(self) -> None:
        self._close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __deepcopy__(self, memo: object) -> "Client":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        settings = self._picker.settings
        daemons = self._connection.daemons
        rebuild = functools.partial(
            Client,
            job=settings.job,
            lock=settings.lock.path if settings.lock else "",
            on_unreachable=settings.on_unreachable,
            timeout=self._connection.timeout,
            tuning_timeout=settings.tuning_timeout,
            threads=settings.threads,
            **daemons.credentials.files,  # Their names, so that no secret is pickled.
        )
        servers = [] if daemons.own else [address.as_written for address in daemons.addresses]
        return rebuild, (servers,), {"epoch": self._picker.cache.epoch}

    def __setstate__(self, state: dict[str, int]) -> None:
        self.set_epoch(state["epoch"])

    def _ranked(self, problem: Problem, requirements: Requirements) -> tuple[Candidate, ...]:
        key = (problem.line(), requirements)
        pick = self._picker.cache.fresh.get(key) or self._picker.fetch(key, problem, requirements)
        pick.hits += 1
        return pick.candidates

    def _picks_to_run(
        self, problem: Problem, requirements: Requirements
    ) -> Sequence[sharing_pb2.JobPick | None]:
        settings = self._picker.settings
        if settings.lock is not None:
            return settings.lock.find(problem.key(), requirements, self._picker.cache.epoch, "")
        if settings.job:
            # The daemon runs the job's pick, once that is stored. It may have only the reference.
            key = (problem.line(), requirements, "run")  # So that `pick` never finds it.
            with contextlib.suppress(NotFound):
                if key not in self._picker.cache.fresh:
                    self._picker.fetch(key, problem, requirements, for_run=True)
        return [None]

    def _set_rule(self, method: str, request: Message) -> None:
        revision = self._connection.call(method, request, dispatch_pb2.Acknowledgement).revision
        self._picker.cache.outdate(Revision(revision.instance, revision.count))


def _close(picker: Picker, runner: Runner) -> None:
    if fork.is_pending():
        return
    picker.close()
    picker.connection.close()
    runner.close()


def _addresses_in(
    server: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
) -> list[Address]:
    if isinstance(server, str):
        return Address.parse_list(server) if server else []
    listed = [server] if isinstance(server, os.PathLike) else server
    return [Address.parse(os.fspath(item)) for item in listed]


def _checked(op: str, tensors: Sequence[Any]) -> list[Any]:
    if not isinstance(op, str):
        raise InvalidArgument(f"the op's name comes first, got {type(op).__name__}")
    checked = [np.asarray(t) if isinstance(t, np.generic) else t for t in tensors]
    for number, tensor in enumerate(checked, 1):
        if not arrays.is_tensor(tensor) or not arrays.has_data(tensor):
            raise InvalidArgument(
                f"operand {number} of {op} is a {type(tensor).__name__}, and not a NumPy array or "
                "a torch tensor with data; attributes go by keyword, and a scalar as a 0-d array"
            )
        if (dtype := arrays.library_dtype(tensor)) not in arrays.DTYPES:
            raise InvalidArgument(
                f"operand {number} of {op} is {dtype}; the dtypes are {' '.join(arrays.DTYPES)}"
            )
    return checked


def _problem_of(op: str, operands: Sequence[Operand], attributes: dict[str, Any]) -> Problem:
    spell = spell_value if "." in op else spell_built_in_value
    spelled = {name.lower(): spell(v) for name, v in attributes.items() if v is not None}
    if spelled.get("axes") == "scalar" and "." not in op:  # As in PyTorch, no axes means all.
        del spelled["axes"]
    return Problem(op, tuple(operands), spelled)


def _kernel_fields(kernel: str | ImplId | None) -> dict[str, Any]:
    """Of the message that starts a run."""
    if isinstance(kernel, ImplId):
        return {"impl_id": impl_id_message(kernel)}
    return {} if kernel is None else {"kernel": check_name("the kernel's name", kernel)}


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return not (isinstance(value, list) or arrays.is_tensor(value))


def _wants_gradient(tensors: Sequence[Any]) -> bool:
    wanted = any(getattr(tensor, "requires_grad", False) for tensor in tensors)
    return wanted and bool(sys.modules["torch"].is_grad_enabled())


_default: Client | None = None
_default_lock = threading.Lock()


def default_client() -> Client:
    """The client of every Op that was given none. It is configured from the environment."""
    global _default
    with _default_lock:
        if _default is None:
            _default = Client()
        return _default


def _renew_lock() -> None:
    global _default_lock
    _default_lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)
