"""Common computations, each with right variants and with slips that kernel writers make."""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel


@dataclass
class Family:
    shapes: tuple
    right: dict  # The first is the reference.
    slips: dict
    backward_slips: dict
    indices: object = None  # Makes a last, integer argument.

    def inputs(self, dtype, outliers, gradients, seed):
        """Outliers are as in language models: a few large channels, and one huge activation."""
        generator = torch.Generator().manual_seed(seed)
        tensors = [torch.randn(shape, generator=generator) for shape in self.shapes]
        if outliers:
            first = tensors[0]
            first[..., torch.randint(first.shape[-1], (2,), generator=generator)] *= 20
            first.view(-1)[torch.randint(first.numel(), (1,), generator=generator)] = 200
        tensors = [tensor.to(dtype).requires_grad_(gradients) for tensor in tensors]
        return tensors + ([self.indices(generator)] if self.indices else [])


def in_f32(function):
    """As a fused kernel computes: rounded once, at the end."""

    def fused(*tensors):
        wide = [t.float() if t.is_floating_point() else t for t in tensors]
        return function(*wide).to(tensors[0].dtype)

    return fused


class _Tampered(torch.autograd.Function):
    @staticmethod
    def forward(context, x, change):
        context.change = change
        return x.view_as(x)

    @staticmethod
    def backward(context, gradient):
        return context.change(gradient), None


def with_gradient(function, place, change):
    """Right in the forward pass, but the gradient of one argument is changed."""
    return lambda *tensors: function(
        *(_Tampered.apply(t, change) if n == place else t for n, t in enumerate(tensors))
    )


def zero_last(count, axis=-1):
    def change(tensor):
        tensor = tensor.clone()
        tensor.narrow(axis, tensor.shape[axis] - count, count).zero_()
        return tensor

    return change


def then(function, change):
    return lambda *tensors: change(function(*tensors))


def split_k(a, b, parts):
    pairs = zip(a.chunk(parts, 1), b.chunk(parts, 0), strict=True)
    return torch.stack([x @ y for x, y in pairs]).sum(0)


def atomic_k(a, b, parts):
    """Each part is added to the rounded total, in some order."""
    total = a.new_zeros(len(a), b.shape[1])
    for part in (3 * n % parts for n in range(parts)):
        total = total + a.chunk(parts, 1)[part] @ b.chunk(parts, 0)[part]
    return total


PRODUCT = Family(
    ((48, 320), (320, 80)),
    right={
        "matmul": lambda a, b: a @ b,
        "einsum": lambda a, b: torch.einsum("mk,kn->mn", a, b),
        "transposed": lambda a, b: (b.T @ a.T).T,
        "reversed_k": lambda a, b: a.flip(1) @ b.flip(0),
        "in_f64": lambda a, b: (a.double() @ b.double()).to(a.dtype),
        "broadcast_and_sum": lambda a, b: (a[:, :, None] * b).sum(1),
        "split_k": partial(split_k, parts=4),
        "atomics": partial(atomic_k, parts=8),
    },
    slips={
        "drops_last_term": lambda a, b: a[:, :-1] @ b[:-1],
        "drops_last_tile_of_k": lambda a, b: a[:, :256] @ b[:256],
        "counts_a_term_twice": lambda a, b: a @ b + a[:, 160:161] @ b[160:161],
        "skips_last_row": then(torch.mm, zero_last(1, 0)),
        "skips_last_column": then(torch.mm, zero_last(1)),
        "swaps_two_rows": lambda a, b: (a @ b)[[1, 0, *range(2, 48)]],
        "k_off_by_one": lambda a, b: a.roll(1, 1) @ b,
        "operands_in_f8": lambda a, b: a @ (b + (b.to(torch.float8_e5m2).to(b.dtype) - b).detach()),
    },
    backward_slips={
        "weight_gradient_lacks_a_row": with_gradient(torch.mm, 1, zero_last(1, 0)),
        "weight_gradient_is_averaged": with_gradient(torch.mm, 1, lambda g: g / 48),
    },
)


def attend(q, k, v, diagonal=0, scale=1 / 8, window=96):
    allowed = q.new_ones(96, 96, dtype=torch.bool).tril(diagonal).triu(1 - window)
    allowed[0, 0] = True
    return (q @ k.mT * scale).masked_fill(~allowed, -math.inf).softmax(-1) @ v


def attend_online(q, k, v, rescales=True):
    scores = (q @ k.mT / 8).masked_fill(~q.new_ones(96, 96, dtype=torch.bool).tril(), -math.inf)
    top, total, out = scores[..., :1].detach(), 0, 0
    for block, values in zip(scores.split(32, -1), v.split(32, -2), strict=True):
        new_top = top.maximum(block.detach().amax(-1, keepdim=True))
        weights, shrink = (block - new_top).exp(), (top - new_top).exp()
        total = total * shrink + weights.sum(-1, keepdim=True)
        out, top = out * (shrink if rescales else 1) + weights @ values, new_top
    return out / total


def attend_with(backend, q, k, v):
    with sdpa_kernel(backend):
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True)


flash = partial(attend_with, SDPBackend.FLASH_ATTENTION)
ATTENTION = Family(
    ((1, 2, 96, 64),) * 3,
    right={
        "math": partial(attend_with, SDPBackend.MATH),
        "flash": flash,
        "explicit": attend,
        "online": in_f32(attend_online),
    },
    slips={
        "sees_the_next_token": in_f32(partial(attend, diagonal=1)),
        "misses_its_own_token": in_f32(partial(attend, diagonal=-1)),
        "not_causal": in_f32(partial(attend, diagonal=96)),
        "scale_of_the_model": in_f32(partial(attend, scale=128**-0.5)),
        "no_scale": in_f32(partial(attend, scale=1)),
        "window_too_short": in_f32(partial(attend, window=64)),
        "forgets_to_rescale": in_f32(partial(attend_online, rescales=False)),
        "heads_swapped": lambda q, k, v: flash(q, k.flip(1), v.flip(1)),
        "skips_last_query": then(flash, zero_last(1, -2)),
    },
    backward_slips={
        "query_gradient_unscaled": with_gradient(flash, 0, lambda g: g * 8),
        "key_gradient_lacks_a_block": with_gradient(flash, 1, zero_last(32, -2)),
        "no_value_gradient": with_gradient(flash, 2, torch.zeros_like),
    },
)


def normalise(x, w, b, eps=1e-5, width=200, counted=200, centred=True, through_mean=True):
    mean = x[:, :counted].sum(-1, keepdim=True) / width
    mean = mean if through_mean else mean.detach()
    variance = (x - mean * centred)[:, :counted].square().sum(-1, keepdim=True) / width
    return (x - mean * centred) * (variance + eps).rsqrt() * w + b


def normalise_in_one_pass(x, w, b):
    mean = x.mean(-1, keepdim=True)
    return (x - mean) / (x.square().mean(-1, keepdim=True) - mean.square() + 1e-5).sqrt() * w + b


def layer_norm(x, w, b):
    return functional.layer_norm(x, (200,), w, b)


LAYER_NORM = Family(
    ((40, 200), (200,), (200,)),
    right={
        "fused": in_f32(layer_norm),
        "native": layer_norm,
        "two_passes": in_f32(normalise),
        "one_pass": in_f32(normalise_in_one_pass),
        "affine_apart": lambda x, w, b: functional.layer_norm(x, (200,)) * w + b,
    },
    slips={
        "divides_by_the_block": in_f32(partial(normalise, width=256)),
        "statistics_of_one_block": in_f32(partial(normalise, width=128, counted=128)),
        "no_mean": in_f32(partial(normalise, centred=False)),
        "no_bias": lambda x, w, b: layer_norm(x, w, b * 0),
        "weight_off_by_one": lambda x, w, b: layer_norm(x, w.roll(1), b),
        "one_plus_weight": lambda x, w, b: layer_norm(x, 1 + w, b),
    },
    backward_slips={
        "no_gradient_through_the_mean": in_f32(partial(normalise, through_mean=False)),
        "bias_gradient_lacks_its_tail": with_gradient(layer_norm, 2, zero_last(8)),
    },
)


def rms(x, w, power=2, through_scale=True):
    scale = (x.float().abs().pow(power).mean(-1, keepdim=True) + 1e-6).pow(-1 / power)
    return (x.float() * (scale if through_scale else scale.detach())).to(x.dtype) * w


RMS_NORM = Family(
    ((40, 200), (200,)),
    right={
        "llama": rms,
        "native": lambda x, w: functional.rms_norm(x, (200,), w, 1e-6),
        "by_norm": in_f32(
            lambda x, w: x / (x.norm(dim=-1, keepdim=True) ** 2 / 200 + 1e-6).sqrt() * w
        ),
    },
    slips={
        "mean_of_magnitudes": partial(rms, power=1),
        "scale_of_all_rows": in_f32(lambda x, w: x * x.square().mean().rsqrt() * w),
    },
    backward_slips={"no_gradient_through_the_scale": partial(rms, through_scale=False)},
)


def softmax_of(x, counted=200, padding=0, base=math.e):
    top = x.detach().amax(-1, keepdim=True)
    powers = base ** (x - top)
    return powers / (powers[:, :counted].sum(-1, keepdim=True) + padding * (-top).exp())


SOFTMAX = Family(
    ((40, 200),),
    right={
        "native": lambda x: x.softmax(-1),
        "fused": in_f32(softmax_of),
        "in_its_dtype": lambda x: (e := (x - x.detach().amax(-1, True)).exp()) / e.sum(-1, True),
        "by_logarithm": in_f32(lambda x: x.log_softmax(-1).exp()),
        "base_2": in_f32(lambda x: softmax_of(x * math.log2(math.e), base=2)),
    },
    slips={
        "sum_lacks_its_tail": in_f32(partial(softmax_of, counted=192)),
        "padding_counts_as_zeros": in_f32(partial(softmax_of, padding=56)),
        "base_2_unconverted": in_f32(partial(softmax_of, base=2)),
        "wrong_axis": lambda x: x.softmax(0),
        "by_blocks": lambda x: torch.cat([part.softmax(-1) for part in x.split(128, -1)], -1),
    },
    backward_slips={
        "no_gradient_through_the_sum": in_f32(
            lambda x: (x - x.detach().logsumexp(-1, keepdim=True)).exp()
        )
    },
)


def losses(logits, targets, counted=300):
    return logits[:, :counted].logsumexp(-1) - logits.gather(1, targets[:, None])[:, 0]


cross_entropy = partial(functional.cross_entropy, reduction="none")
CROSS_ENTROPY = Family(
    ((64, 300),),
    indices=lambda generator: torch.randint(300, (64,), generator=generator),
    right={
        "fused": in_f32(cross_entropy),
        "native": cross_entropy,
        "by_logsumexp": in_f32(losses),
        "in_chunks": lambda x, t: torch.cat(list(map(cross_entropy, x.chunk(4), t.chunk(4)))),
    },
    slips={
        "labels_not_shifted": lambda x, t: cross_entropy(x, t.roll(1)),
        "class_off_by_one": lambda x, t: cross_entropy(x, (t + 1) % 300),
        "half_the_vocabulary": in_f32(partial(losses, counted=150)),
        "skips_last_token": then(cross_entropy, zero_last(1)),
    },
    backward_slips={
        "gradient_is_averaged": with_gradient(cross_entropy, 0, lambda g: g / 64),
        "gradient_lacks_the_target": in_f32(
            lambda x, t: x.logsumexp(-1) - x.detach().gather(1, t[:, None])[:, 0]
        ),
    },
)

MEAN_LOSS = Family(
    ((24, 200), (24, 200)),
    right={
        "fused": in_f32(functional.smooth_l1_loss),
        "native": functional.smooth_l1_loss,
        "by_rows": in_f32(lambda x, y: functional.huber_loss(x, y, "none").mean(1).mean()),
    },
    slips={
        "divides_by_the_block": in_f32(lambda x, y: functional.smooth_l1_loss(x, y) * 200 / 256),
        "no_quadratic_part": in_f32(functional.l1_loss),
    },
    backward_slips={
        "target_gradient_has_the_wrong_sign": with_gradient(
            in_f32(functional.smooth_l1_loss), 1, torch.neg
        )
    },
)


def scan_in_blocks(x, carries=1):
    blocks = x.unflatten(-1, (-1, 32)).cumsum(-1)
    totals = functional.pad(blocks[..., :-1, -1], (1, 0))
    offsets = (totals.cumsum(-1) if carries == 1 else totals * (carries == 2))[..., None]
    return (blocks + offsets).flatten(-2)


def scan_by_doubling(x):
    for step in (1 << n for n in range(8)):
        x = x + functional.pad(x[:, :-step], (step, 0))
    return x


cumsum = in_f32(lambda x: x.cumsum(-1))
CUMSUM = Family(
    ((24, 256),),
    right={
        "fused": cumsum,
        "in_blocks": in_f32(scan_in_blocks),
        "by_product": lambda x: x @ x.new_ones(256, 256).triu(),
        "by_doubling": scan_by_doubling,
    },
    slips={
        "exclusive": in_f32(lambda x: x.cumsum(-1) - x),
        "no_carry": in_f32(partial(scan_in_blocks, carries=0)),
        "carry_of_one_block": in_f32(partial(scan_in_blocks, carries=2)),
        "reversed": lambda x: cumsum(x.flip(-1)).flip(-1),
    },
    backward_slips={"gradient_off_by_one": with_gradient(cumsum, 0, lambda g: g.roll(1, -1))},
)


def recur(x, gate, resets_every=32, late=0):
    decay, state, states = gate.sigmoid().roll(late, 0), 0, []
    for step in range(32):
        state = decay[step] * state * (step % resets_every > 0) + x[step]
        states.append(state)
    return torch.stack(states)


def recur_in_parallel(x, gate):
    logs = functional.logsigmoid(gate).cumsum(0)
    later = x.new_ones(32, 32, dtype=torch.bool).triu(1)[..., None]
    return ((logs[:, None] - logs).masked_fill(later, -math.inf).exp() * x).sum(1)


GATED_SCAN = Family(
    ((32, 48), (32, 48)),
    right={"fused": in_f32(recur), "in_its_dtype": recur, "parallel": in_f32(recur_in_parallel)},
    slips={
        "state_lost_between_chunks": in_f32(partial(recur, resets_every=16)),
        "gate_one_step_late": in_f32(partial(recur, late=1)),
    },
    backward_slips={"no_gate_gradient": with_gradient(in_f32(recur), 1, torch.zeros_like)},
)

SCATTER = Family(
    ((256, 32),),
    indices=lambda generator: torch.randint(32, (256,), generator=generator),
    right={
        "by_product": lambda x, at: functional.one_hot(at, 32).T.to(x.dtype) @ x,
        "atomics": lambda x, at: x.new_zeros(32, 32).index_add(0, at, x),
        "atomics_reversed": lambda x, at: x.new_zeros(32, 32).index_add(0, at.flip(0), x.flip(0)),
    },
    slips={
        "stores_in_place_of_adding": lambda x, at: x.new_zeros(32, 32).index_put((at,), x),
        "loses_one_update": lambda x, at: x.new_zeros(32, 32).index_add(0, at[1:], x[1:]),
    },
    backward_slips={},
)

FAMILIES = {name.lower(): value for name, value in globals().items() if isinstance(value, Family)}
DTYPES = (torch.bfloat16, torch.float16, torch.float32)
