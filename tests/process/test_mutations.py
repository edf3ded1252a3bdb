"""No slip is served and no right variant refused. docs/checking.md has the counts."""

import itertools
import types

import pytest
import torch
from harness import names
from mutations import DTYPES, FAMILIES

from kjudge._judging.compare import Tolerance
from kjudge._judging.copies import Arguments
from kjudge._judging.function_bench import Call
from kjudge._judging.functions import Functions

pytestmark = pytest.mark.filterwarnings("ignore::kjudge.KjudgeWarning")

SEEDS = 20
EACH_FAMILY = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def test_the_suite_is_as_large_as_the_docs_say():
    slips = sum(len(family.slips) + len(family.backward_slips) for family in FAMILIES.values())
    right = sum(len(family.right) - 1 for family in FAMILIES.values())
    assert (slips, right) == (58, 32)


@EACH_FAMILY
def test_every_slip_is_refused_and_every_right_variant_passes(family):
    """Each right variant takes its turn as the reference. Nothing is timed or stored."""
    lease = types.SimpleNamespace(
        announce=lambda variant: None, is_too_late_for=lambda variant: False
    )
    mistakes = []
    for case in itertools.product(DTYPES, (False, True), (False, True), range(SEEDS)):
        _, _, gradients, seed = case
        variants = family.right | family.slips | (family.backward_slips if gradients else {})
        reference = list(family.right)[seed % len(family.right)]
        call = Call(variants, Arguments(tuple(family.inputs(*case)), {}), variants, gradients)
        others = [name for name in variants if name != reference]
        for name, finding in (
            Functions(call, Tolerance(), "cpu", lease).judge(reference, others).items()
        ):
            if finding.is_error or bool(finding.failure) == (name in family.right):
                mistakes.append((name, reference, *case, finding.reason))
    assert mistakes == []


@EACH_FAMILY
def test_an_op_serves_only_right_variants(serving, make_op, family):
    slips = family.slips | family.backward_slips
    pick = make_op(**family.right, **slips).pick(*family.inputs(torch.bfloat16, True, True, SEEDS))
    assert pick.verified
    assert names(serving.json("explain", pick.problem)["rejected"]) == list(slips)
