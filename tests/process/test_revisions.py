"""Which edits change a variant's revision."""

import subprocess
import sys

import pytest
import torch
from harness import PYTHON_ENV, load_module

import kjudge
from kjudge._base.revision import revision_of

SOURCE = """
import functools
import numpy as np
import torch
import triton
import triton.language as tl

RANK = 0
SHIFT = tl.constexpr(1)

@triton.jit
def inner(x):
    return x + SHIFT

@triton.jit
def kernel(x):
    tl.store(x, inner(tl.load(x)))

def helper(x):
    return x + 10

def make(block, modes):
    calls, log = 0, [RANK]
    def variant(x, unroll=4):
        nonlocal calls
        calls += 1
        log.append(RANK)
        return helper(x) * block if x in {"p", "q", "r"} else modes
    return variant

class Fused(torch.autograd.Function):
    @staticmethod
    def backward(context, gradient):
        return gradient * 20

class Tiled:
    def __init__(self, tile):
        self.tile, self.rank = tile, RANK
    def __call__(self, x):
        return x * 30 * self.tile

@torch.library.custom_op("revisions::custom", mutates_args=())
def custom(x: torch.Tensor) -> torch.Tensor:
    return x * 50

variants = {
    "closure": make(64, frozenset({"a", "b", "c"})),
    "partial": functools.partial(make(1, None), unroll=[7, torch.float16]),
    "launch": lambda x: kernel[(1,)](x), "beside": lambda x: x + 40,
    "autograd": Fused.apply,
    "object": Tiled(128),
    "method": Tiled(2).__call__,
    "custom": custom,
    "library": torch.matmul,
}
"""


def revisions(tmp_path, source=SOURCE):
    variants = load_module(tmp_path, source).variants
    return {name: revision_of(variant, None) for name, variant in variants.items()}


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("RANK = 0", "RANK = 3", ""),
        ("calls, log = 0", "calls, log = 9", ""),
        ("import functools", "\n\nimport functools", ""),
        ("* block", "* block * 1", "closure partial"),
        ("make(64,", "make(32,", "closure"),
        ('"b", "c"', '"b", "d"', "closure"),
        ("unroll=4", "unroll=8", "closure partial"),
        ("x + 10", "x + 11", "closure partial"),
        ("float16", "bfloat16", "partial"),
        ("tl.load(x)", "tl.load(x + 1)", "launch"),
        ("x + SHIFT", "x - SHIFT", "launch"),
        ("constexpr(1)", "constexpr(2)", "launch"),
        ("x + 40", "x + 41", "beside"),
        ("* 20", "* 21", "autograd"),
        ("* 30", "* 31", "object method"),
        ("* 50", "* 51", "custom"),
        ("Tiled(128)", "Tiled(256)", "object"),
        ("torch.matmul", "torch.mm", "library"),
    ],
)
def test_an_edit_changes_the_revisions_that_it_could_affect(tmp_path, old, new, changed):
    assert old in SOURCE
    before, after = revisions(tmp_path), revisions(tmp_path, SOURCE.replace(old, new))
    assert [name for name in before if before[name] != after[name]] == changed.split()


def test_revisions_are_equal_across_processes_and_directories(tmp_path):
    script = tmp_path / "main.py"
    script.write_text(
        SOURCE + "from kjudge._base.revision import revision_of\n"
        "print({name: revision_of(v, None) for name, v in variants.items()})"
    )
    env = PYTHON_ENV | {"PYTHONHASHSEED": "12345"}
    printed = subprocess.check_output([sys.executable, script], env=env, text=True)
    assert printed.strip() == str(revisions(tmp_path))


@pytest.mark.parametrize("library", ["torch", "triton"])
def test_a_librarys_version_changes_every_revision(tmp_path, monkeypatch, library):
    before = revisions(tmp_path)
    monkeypatch.setattr(sys.modules[library], "__version__", "99.0")
    after = revisions(tmp_path)
    assert all(before[name] != after[name] for name in before)


@pytest.mark.parametrize("variant", [eval("lambda x: x"), abs])
def test_unreadable_source_needs_a_revision(client, variant):
    with pytest.raises(kjudge.InvalidArgument, match=r"source of 'fast' in a\.b .* give revision="):
        kjudge.Op("a.b", {"fast": variant})
    ops = [kjudge.Op("a.b", {"fast": variant}, revision=r, client=client) for r in ("1", "1", "2")]
    first, same, other = (op.pick(torch.ones(2)).impl_id for op in ops)
    assert first == same != other
