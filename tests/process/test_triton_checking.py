"""What the check of a Triton kernel's configs can see, and whom it believes."""

import functools
import subprocess
import sys

import pytest
import torch
import triton
import triton.language as tl
from harness import PYTHON_ENV
from triton_helpers import DEVICE, blocks, double, grid, larger_is_faster, normal

import kjudge

pytestmark = pytest.mark.filterwarnings("ignore::kjudge.KjudgeWarning")


@pytest.fixture
def tuned(tuned):
    return functools.partial(tuned, do_bench=larger_is_faster)


def short_grid(arguments):
    return (arguments["N"] // arguments["BLOCK"],)


def block_of(kernel):
    return kernel.best_config.kwargs["BLOCK"]


def is_verified(daemon, op, operands, key):
    return daemon.json("explain", op, "f32:scalar " * operands, key)["candidates"][0]["verified"]


@triton.jit
def row_sums(x, out, N, COLUMNS: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    column = tl.arange(0, BLOCK)  # Assumes that one block covers a row.
    tile = tl.load(x + row[:, None] * COLUMNS + column, column[None, :] < COLUMNS, other=0)
    tl.store(out + row, tl.sum(tile, 1))


@pytest.mark.parametrize(
    "first", [blocks(16), [*blocks(16), *blocks(16, num_warps=2), *blocks(16, num_warps=8)]]
)
def test_configs_that_agree_outvote_the_first(tuned, first):
    kernel = tuned(row_sums, [*first, *blocks(32, 64)])
    x, out = normal(64, 32), normal(64)
    with pytest.warns(kjudge.KjudgeWarning, match="BLOCK=16.* outvote it"):
        kernel[grid](x, out, 64, 32)
    torch.testing.assert_close(out, x.sum(1))


def test_with_no_majority_the_first_is_used_and_not_called_verified(serving, tuned, op_name):
    kernel = tuned(row_sums, blocks(32, 16))
    with pytest.warns(kjudge.KjudgeWarning, match="none has a majority"):
        kernel[grid](normal(64, 32), normal(64), 64, 32)
    assert block_of(kernel) == 32
    assert not is_verified(serving, op_name, 2, "columns=32 n=64")


@pytest.mark.parametrize(
    "sizes", [(16, 128), (128, 16), (16, 64, 128), (128, 64, 16), (512, 256, 16)]
)
def test_missing_writes_show_in_a_buffer_that_holds_the_answer(tuned, sizes):
    kernel, x = tuned(double, blocks(*sizes)), normal(144)
    kernel[short_grid](x, 2 * x, 144)
    assert block_of(kernel) == 16


@triton.jit
def blend(x, out, beta, N, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at) + beta * tl.load(out + at))


def test_they_show_too_if_the_kernel_reads_that_buffer(tuned):
    kernel, x = tuned(blend, blocks(16, 128)), normal(144)
    kernel[short_grid](x, x.clone(), 0.0, 144)
    assert block_of(kernel) == 16


@triton.jit
def unmasked(x, out, N, STRIDE, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + tl.program_id(1) * STRIDE + at, 2 * tl.load(x + at, at < N, other=0))


@pytest.mark.parametrize("sizes", [(16, 128), (128, 256, 16)])
@pytest.mark.parametrize(
    ("shape", "fill", "view"),
    [
        ((1, 256), 7, lambda pool: pool[:, :96]),
        ((1, 256), 0, lambda pool: pool[:, :96]),
        ((1, 96), 7, lambda pool: pool),
        ((3, 512), 7, lambda pool: pool[:2, :96]),
        ((1, 8 << 20), 7, lambda pool: pool[:, 512:608]),
        ((3, 2 << 20), 7, lambda pool: pool[:, :96]),
    ],
)
def test_a_write_past_a_view_shows_and_is_undone(tuned, sizes, shape, fill, view):
    kernel, x = tuned(unmasked, blocks(*sizes)), normal(96)
    pool, expected = torch.full((2, *shape), float(fill), device=DEVICE).unbind()
    pool = pool.clone()
    view(expected)[:] = 2 * x
    kernel[lambda meta: (*grid(meta), len(view(pool)))](x, view(pool), 96, pool.stride(0))
    assert block_of(kernel) == 16
    assert pool.equal(expected)


def test_a_write_past_n_inside_the_tensor_shows(tuned):
    kernel, cache = tuned(unmasked, blocks(16, 128)), normal(128)
    kept = cache[96:].clone()
    kernel[grid](normal(96), cache, 96, 0)
    assert cache[96:].equal(kept)


@triton.jit
def whole_blocks(x, out, N, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < (N if BLOCK < 128 else 128)
    tl.store(out + at, 2 * tl.load(x + at, inside), inside)


@pytest.mark.parametrize("sizes", [(32, 64, 128), (128, 32, 64)])
def test_filling_a_tensor_past_n_does_not_outvote_those_that_stop_there(tuned, sizes):
    kernel = tuned(whole_blocks, blocks(*sizes))
    kernel[grid](normal(128), normal(128), 100)
    assert block_of(kernel) == 64


def test_a_config_that_lost_a_tie_votes_again_when_another_is_added(tuned):
    for sizes in ((16, 32), (16, 32, 64)):
        kernel, x, out = tuned(row_sums, blocks(*sizes)), normal(64, 32), normal(64)
        kernel[grid](x, out, 64, 32)
    torch.testing.assert_close(out, x.sum(1))


@triton.jit
def add_at_a_distance(base, target, distance, x, N, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(base + distance + at, tl.load(base + distance + at) + tl.load(x + at))


def test_restore_value_counts_where_the_store_goes_through_another_pointer(tuned):
    kernel = tuned(add_at_a_distance, blocks(16, 32), restore_value=["target"])
    pool, x = torch.zeros(8 << 20, device=DEVICE), normal(64)
    kernel[grid](pool[:64], pool[-64:], len(pool) - 64, x, 64)
    assert pool[-64:].equal(x)


def test_a_view_that_a_heuristic_makes_is_its_argument(tuned):
    flattening = triton.heuristics({"out": lambda arguments: arguments["out"].view(-1)})
    kernel, x, out = tuned(flattening(blend), blocks(16, 32)), normal(64), normal(2, 32)
    expected = x + out.view(-1)
    kernel[grid](x, out=out, beta=1.0, N=64)
    assert block_of(kernel) == 32
    assert out.view(-1).equal(expected)


def test_a_kernel_that_is_meant_to_reach_outside_its_view_is_checked_there(tuned):
    kernel, x, pool = tuned(double, blocks(16, 32, 128)), normal(160), normal(200)
    kernel[short_grid](x, pool[:1], 160)
    assert block_of(kernel) == 32
    torch.testing.assert_close(pool[:160], 2 * x)


@triton.jit
def pointer_at(table):
    return tl.load(table + tl.program_id(1)).to(tl.pointer_type(tl.float32))


@triton.jit
def grouped(sources, targets, N, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    out = pointer_at(targets)
    tl.store(out + at, tl.load(out + at) + tl.load(pointer_at(sources) + at))


def table_of(tensors):
    return torch.tensor([tensor.data_ptr() for tensor in tensors], device=DEVICE)


def test_memory_behind_a_table_of_addresses_is_compared_and_restored(tuned):
    kernel = tuned(grouped, blocks(16, 32, 128))
    xs, outs = [normal(160) for _ in range(2)], [normal(160) for _ in range(2)]
    expected = torch.cat(xs) + torch.cat(outs)
    kernel[lambda meta: (*short_grid(meta), 2)](table_of(xs), table_of(outs), 160)
    assert block_of(kernel) == 32
    assert torch.cat(outs).equal(expected)


@triton.jit
def idle(x, N, BLOCK: tl.constexpr):
    tl.load(x)


def test_what_shows_nothing_keeps_the_default_and_check_false_opts_out(serving, tuned, op_name):
    kernel = tuned(idle, blocks(16, 32))
    with pytest.warns(kjudge.KjudgeWarning, match="nothing that could be compared"):
        kernel[grid](normal(4), 4)
    assert (block_of(kernel), is_verified(serving, op_name, 1, "n=4")) == (16, False)
    kernel = tuned(idle, blocks(16, 32), check=False)
    kernel[grid](normal(4), 4)
    assert block_of(kernel) == 32


@triton.jit
def gather(x, at, out, N, BLOCK: tl.constexpr):
    place = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + place, tl.load(x + tl.load(at + place % 32 + place // BLOCK * BLOCK // 32 * 32)))


def test_zero_activations_get_fresh_values_and_zero_indices_wait_for_a_real_call(tuned):
    kernel, zeros = tuned(gather, blocks(16, 32, 64)), torch.zeros(64, device=DEVICE)
    for indices, block in ((zeros.long(), 16), (torch.arange(64, device=DEVICE), 32)):
        kernel[grid](zeros, indices, normal(64), 64)
        assert block_of(kernel) == block


@triton.jit
def partials(x, out, N, KIND: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at)
    tl.store(out + tl.program_id(0), tl.max(values) if KIND == "max" else tl.sum(values))


@pytest.mark.parametrize(
    ("kind", "options"), [("sum", {"reset_to_zero": ["out"]}), ("sum", {}), ("max", {})]
)
def test_partial_results_are_tuned_and_a_config_that_drops_terms_is_not(tuned, kind, options):
    kernel, x = tuned(partials, blocks(16, 64, 128), **options), normal(192)
    x[-1] = 9
    out = torch.zeros(16, device=DEVICE)
    kernel[short_grid](x, out, 192, kind)
    assert block_of(kernel) == 64
    torch.testing.assert_close(getattr(out, kind)(), getattr(x, kind)())


@triton.jit
def atomic_partials(x, out, N, BLOCK: tl.constexpr):
    tl.atomic_add(
        out + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)))
    )


def test_partial_sums_that_atomics_keep_are_tuned(tuned):
    kernel, x = tuned(atomic_partials, blocks(16, 32, 64, 128), reset_to_zero=["out"]), normal(192)
    kernel[short_grid](x, out := normal(16), 192)
    assert block_of(kernel) == 64
    torch.testing.assert_close(out.sum(), x.sum())


@triton.jit
def locked_sums(x, sums, locks, N, BLOCK: tl.constexpr):
    group, column = tl.program_id(0) % BLOCK, tl.arange(0, 8)
    row = tl.load(x + tl.program_id(0) * 8 + column)
    while tl.atomic_cas(locks + group, 0, 1) == 1:
        pass
    if tl.load(locks + BLOCK + group) == 0:
        tl.atomic_xchg(locks + BLOCK + group, 1)
    elif BLOCK != 16:
        row += tl.load(sums + group * 8 + column)
    tl.store(sums + group * 8 + column, row)
    tl.atomic_xchg(locks + group, 0)


def test_the_number_of_lock_groups_is_tuned(serving, tuned, op_name):
    kernel, x = tuned(locked_sums, blocks(2, 4, 8, 16)), normal(32, 8)
    sums, locks = torch.zeros(16, 8, device=DEVICE), torch.zeros(32, device=DEVICE).int()
    kernel[(32,)](x, sums, locks, 32)
    assert block_of(kernel) == 8
    torch.testing.assert_close(sums.sum(0), x.sum(0))


@triton.jit
def through_scratch(x, kept, out, N, KIND: tl.constexpr, BLOCK: tl.constexpr):
    at, lane = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, BLOCK)
    values = tl.load(x + at)
    if KIND == "scratch":
        tl.store(kept + tl.program_id(0) * BLOCK + (BLOCK - 1 - lane), values)
        tl.debug_barrier()
        values = tl.load(kept + tl.program_id(0) * BLOCK + (BLOCK - 1 - lane))
    elif KIND == "residual":
        values += tl.load(kept + at)
        tl.store(kept + at, values * BLOCK)
    else:
        tl.store(kept + at, values)
        tl.store(kept + at, tl.load(kept + at) * BLOCK)
    tl.store(out + at, 2 * values)


@pytest.mark.parametrize(("kind", "block"), [("scratch", 64), ("residual", 16), ("result", 16)])
def test_configs_may_differ_in_a_workspace_and_not_in_a_result(
    serving, tuned, op_name, kind, block
):
    kernel = tuned(through_scratch, blocks(16, 32, 64, 128))
    kernel[short_grid](normal(192), normal(192), normal(192), 192, kind)
    assert block_of(kernel) == block
    assert not is_verified(serving, op_name, 3, f"kind={kind} n=192")


@triton.jit
def column_sums(x, out, N, BLOCK: tl.constexpr):
    column, total = tl.arange(0, 8), tl.zeros((8,), tl.float32)
    for start in range(tl.program_id(0) * BLOCK, N, 2 * BLOCK):
        total += tl.sum(tl.load(x + (start + tl.arange(0, BLOCK))[:, None] * 8 + column), 0)
    tl.store(out + tl.program_id(0) * 8 + column, total)


def test_rows_may_be_dealt_to_the_same_programs_in_another_way(tuned):
    kernel = tuned(column_sums, blocks(16, 32))
    kernel[(2,)](normal(128, 8), normal(2, 8), 128)
    assert block_of(kernel) == 32


@triton.jit
def same_totals(x, out, N, KIND: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    at = row[:, None] * 16 + tl.arange(0, 16)
    if KIND == "softmax":
        e = tl.exp2(tl.load(x + at)) if BLOCK == 64 else tl.exp(tl.load(x + at))
        tl.store(out + at, 2.5 * e / tl.sum(e, 1)[:, None])
    else:
        other = tl.load(x + N * 16 + (at ^ 1 if BLOCK == 64 else at))
        tl.store(out + at, tl.maximum(tl.load(x + at) + other, 0))


@pytest.mark.parametrize("kind", ["softmax", "relu"])
def test_wrong_results_with_the_same_totals_are_not_taken_for_partial_sums(tuned, kind):
    kernel, x = tuned(same_totals, blocks(16, 32, 64)), torch.rand(128, 16, device=DEVICE) - 0.2
    kernel[grid](x, normal(64, 16).half(), 64, kind)
    assert block_of(kernel) == 32


@triton.jit
def split_dot(x, y, out, N, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.sum(tl.load(x + at) * tl.load(y + at))
    if BLOCK == 256:
        tl.store(out, total)
    else:
        tl.atomic_add(out, total)


def test_split_k_with_atomics_agrees_with_a_plain_store_even_where_terms_cancel(tuned):
    kernel, x = tuned(split_dot, blocks(16, 256)), normal(128)
    out = torch.zeros(1, device=DEVICE)
    kernel[grid](torch.cat([x, x]), torch.cat([x, -x]), out, 256)
    assert block_of(kernel) == 256


def test_an_own_check_gets_every_tensor_by_name(tuned):
    kernel = tuned(row_sums, blocks(32, 16), check=lambda got, wanted: got["x"].equal(wanted["x"]))
    kernel[grid](normal(64, 32), normal(64), 64, 32)
    assert block_of(kernel) == 32


MEMORY = """
import resource, torch, triton, triton.language as tl, kjudge

@kjudge.triton.autotune([triton.Config({"BLOCK": block}) for block in (16, 32, 64)], ["N"])
@triton.jit
def put(cache, slot, N, STRIDE, UPDATE: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    if UPDATE:
        tl.store(cache + at, 0.0)
    tl.store(slot + at * STRIDE, tl.load(cache + at) + BLOCK * 1e-7)

def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10

cache, pool = torch.rand(32 << 20), torch.rand(32 << 20)
before = peak_mib()
for slot in (pool[128:192], pool.view(64, -1)[:, 5]):
    put[lambda meta: (64 // meta["BLOCK"],)](cache, slot, 64, slot.stride(0), False)
print(peak_mib() - before)
"""


def test_only_the_views_that_are_written_are_copied(daemon, tmp_path):
    (tmp_path / "put.py").write_text(MEMORY)
    env = PYTHON_ENV | {"KJUDGE_SERVER": daemon.start().address, "TRITON_INTERPRET": "1"}
    assert int(subprocess.check_output([sys.executable, tmp_path / "put.py"], env=env)) < 64
    assert daemon.json("status")["tuning_runs"] == 2
