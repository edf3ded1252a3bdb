"""Lock files: a job's picks, for use with no daemon. docs/sharing.md has the rules."""

import json
from collections.abc import Iterable, Mapping

from google.protobuf import json_format

from kjudge._base.files import read_text_file
from kjudge._base.problem import Requirements
from kjudge.errors import InvalidArgument, NotFound, Refused
from kjudge.v1 import sharing_pb2

_VERSION = 1
CHECK_VERSION = 2  # As in kernels/core/verdicts.h.
_LARGEST_FILE = 1 << 30


def format_lock(job: sharing_pb2.Job) -> str:
    standing = [pick for pick in job.picks if not pick.ruled_out]
    kept = sharing_pb2.Job(name=job.name, threads=job.threads, picks=standing, ops=job.ops)
    for pick in kept.picks:
        pick.ClearField("replacement")
    lock = sharing_pb2.LockFile(kjudge_lock=_VERSION, job=kept, check_version=CHECK_VERSION)
    return json_format.MessageToJson(lock, preserving_proto_field_name=True, indent=1) + "\n"


def _read(path: str) -> sharing_pb2.LockFile:
    content = read_text_file(path, "lock file", _LARGEST_FILE)
    broken = InvalidArgument(
        f"{path}: not a whole lock file in UTF-8, as `kjudge job export` writes it"
    )
    if b'"kjudge_lock"' not in content:  # Parsing takes many times a file's size.
        raise broken
    try:
        document = json.loads(content.decode("utf-8-sig"))
        version = int(document["kjudge_lock"])
        lock = sharing_pb2.LockFile()
        if version == _VERSION:
            json_format.ParseDict(document, lock, ignore_unknown_fields=True)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError, json_format.ParseError):
        raise broken from None
    if version > _VERSION:
        raise InvalidArgument(
            f"{path}: the lock file has format version {version}, from a newer kjudge"
        )
    whole = all(p.name and p.problem and p.hardware and p.impl_id.op for p in lock.job.picks)
    if not lock.HasField("job") or not whole:
        raise broken
    return lock


def _differences(locked: Iterable[sharing_pb2.Variant], ours: Mapping[str, int]) -> list[str]:
    expected = {variant.name: variant.revision for variant in locked}
    found = [f"{name} is missing" for name in expected if name not in ours]
    for name, revision in ours.items():
        if name not in expected:
            found.append(f"{name} is new")
        elif revision != expected[name]:
            found.append(f"{name} has revision {revision:016x}, not {expected[name]:016x}")
    return found if len(found) <= 4 else [*found[:4], f"and {len(found) - 4} more"]


class LockFile:
    def __init__(self, path: str) -> None:
        self.path = path
        lock = _read(path)
        job = lock.job
        # Its problems, revisions and classes then tell fewer things apart.
        self.is_coarse = lock.check_version == 0
        self._picks: dict[str, list[sharing_pb2.JobPick]] = {}
        for pick in sorted(job.picks, key=lambda pick: pick.epoch):
            for line in (pick.problem, *pick.spellings):
                self._picks.setdefault(line, []).append(pick)
        self._variants = {(op.op, op.epoch): op.variants for op in job.ops}
        self._classes = {name for pick in job.picks for name in pick.hardware.split("+")}
        self._ops = {pick.impl_id.op for pick in job.picks}

    def find(
        self, line: str, requirements: Requirements, epoch: int, device_class: str
    ) -> list[sharing_pb2.JobPick]:
        """The pick for each kind of hardware, or for `device_class` alone if it is not empty."""
        if device_class:
            self._check_hardware(line.partition(" ")[0], device_class)
        by_hardware: dict[str, sharing_pb2.JobPick] = {}
        for pick in self._picks.get(line, ()):
            fits = not device_class or device_class in pick.hardware.split("+")
            newer = pick.epoch <= epoch or pick.hardware not in by_hardware
            if fits and newer and requirements.is_spelled(pick.requirements):
                by_hardware[pick.hardware] = pick
        if not by_hardware:
            raise NotFound(f"the lock file {self.path} has no pick for {line}")
        return list(by_hardware.values())

    def has_op(self, op: str) -> bool:
        return op in self._ops

    def check_variants(self, op: str, epoch: int | None, ours: Mapping[str, int]) -> None:
        """With no epoch, the variants of any will do, and so will an op that is not in the file."""
        if epoch is None:
            lists = [variants for (name, _), variants in self._variants.items() if name == op]
        else:
            lists = [self._variants.get((op, epoch), ())]  # type: ignore[arg-type]
        differences = [_differences(variants, ours) for variants in lists]
        if differences and all(differences):
            raise Refused(
                f"the lock file {self.path} is for other revisions of {op}: here "
                + "; ".join(differences[-1])
            )

    def _check_hardware(self, op: str, device_class: str) -> None:
        backend = device_class.partition("/")[0] + "/"
        applies = op in self._ops or any(name.startswith(backend) for name in self._classes)
        if applies and device_class not in self._classes:
            raise Refused(
                f"the lock file {self.path} is for other hardware: it has "
                f"{' and '.join(sorted(self._classes))}, and this is {device_class}"
            )
