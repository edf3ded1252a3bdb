"""Linear layers and convolutions, with their gradients."""

import functools
from typing import Any

import torch
from torch.nn import functional

from kjudge._adapters.layers import autocast, recipes
from kjudge._adapters.layers.engine import Engine
from kjudge._adapters.layers.site import Kind

# Under so many multiplications, a gradient through Python costs more than any kernel saves.
_LEAST_TRAINED = 1 << 23
_has_gradients = torch.is_grad_enabled


def _product_kind(is_transposed: bool) -> Kind:
    return Kind("Linear", functools.partial(recipes.product, is_transposed))


def _outer_kind() -> Kind:
    return Kind("Linear", recipes.outer_product)


def _convolution_kind(*settings: Any) -> Kind:
    return Kind("Conv2d", functools.partial(recipes.convolution, settings))


def _pytorchs_product(x: Any, weight: Any, bias: Any, is_transposed: bool) -> Any:
    return functional.linear(x, weight if is_transposed else weight.T, bias)


def _pytorchs_outer(a: Any, b: Any) -> Any:
    return a.reshape(-1, a.shape[-1]).T @ b.reshape(-1, b.shape[-1])


def _product(engine: Engine, x: Any, weight: Any, bias: Any, is_transposed: bool) -> Any:
    site = engine.site(_product_kind, is_transposed)
    return site.run((x, weight, bias), _pytorchs_product, x, weight, bias, is_transposed)


def wants_gradient(*tensors: Any) -> bool:
    return _has_gradients() and any(getattr(tensor, "requires_grad", False) for tensor in tensors)


def is_trainable(engine: Engine, layer: str, *tensors: Any) -> bool:
    if reason := recipes.why_unsupported(*tensors):
        engine.note(layer, reason)
    return not reason


def linear(engine: Engine, x: Any, weight: Any, bias: Any, is_transposed: bool) -> Any:
    if autocast.is_on():
        x, weight, bias = map(autocast.cast, (x, weight, bias))
    if not (_has_gradients() and wants_gradient(x, weight, bias)):
        return _product(engine, x, weight, bias, is_transposed)
    columns = weight.shape[0 if is_transposed else -1]
    is_large = type(x) is torch.Tensor and x.numel() * columns >= _LEAST_TRAINED
    if is_large and is_trainable(engine, "Linear", x, weight, bias):
        return _Linear.apply(x, weight, bias, engine, is_transposed)
    return _pytorchs_product(x, weight, bias, is_transposed)


class _Linear(torch.autograd.Function):
    """It saves the same tensors whatever the pick is, as a checkpoint's second pass needs."""

    @staticmethod
    def forward(ctx: Any, x: Any, weight: Any, bias: Any, engine: Engine, transposed: bool) -> Any:
        wants_x, wants_weight = ctx.needs_input_grad[:2]
        ctx.save_for_backward(x if wants_weight else None, weight if wants_x else None)
        ctx.engine, ctx.is_transposed = engine, transposed
        # PyTorch's result may be a view, which could not then be changed in place.
        return _product(engine, x, weight, bias, transposed).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        (x, weight), engine = ctx.saved_tensors, ctx.engine
        is_pytorchs = _has_gradients() or torch.compiler.is_compiling() or engine.stands_aside()
        gradient = gradient.contiguous()
        of_x = of_weight = of_bias = None
        if ctx.needs_input_grad[0]:
            multiply = _pytorchs_product if is_pytorchs else functools.partial(_product, engine)
            of_x = multiply(gradient, weight, None, not ctx.is_transposed)
        if ctx.needs_input_grad[1]:
            pair = (gradient, x) if ctx.is_transposed else (x, gradient)
            if is_pytorchs:
                of_weight = _pytorchs_outer(*pair)
            else:
                of_weight = engine.site(_outer_kind).run(pair, _pytorchs_outer, *pair)
        if ctx.needs_input_grad[2]:
            of_bias = gradient.reshape(-1, gradient.shape[-1]).sum(0)
        return of_x, of_weight, of_bias, None, None


def convolution(engine: Engine, x: Any, weight: Any, bias: Any, settings: tuple[Any, ...]) -> Any:
    if autocast.is_on():
        x, weight, bias = map(autocast.cast, (x, weight, bias))
    if not wants_gradient(x, weight, bias):
        return _convolve(engine, x, weight, bias, settings)
    is_usual = type(x) is torch.Tensor and x.dim() == 4 and not isinstance(settings[1], str)
    is_large = is_usual and x.numel() * weight.numel() >= _LEAST_TRAINED * x.shape[1]
    if is_large and is_trainable(engine, "Conv2d", x, weight, bias):
        return _Convolution.apply(x, weight, bias, engine, settings)
    return functional.conv2d(x, weight, bias, *settings)


def _convolve(engine: Engine, x: Any, weight: Any, bias: Any, settings: tuple[Any, ...]) -> Any:
    site = engine.site(_convolution_kind, *settings)
    return site.run((x, weight, bias), functional.conv2d, x, weight, bias, *settings)


class _Convolution(torch.autograd.Function):
    """Its gradients are PyTorch's."""

    @staticmethod
    def forward(ctx: Any, x: Any, weight: Any, bias: Any, engine: Engine, settings: Any) -> Any:
        ctx.save_for_backward(x, weight)
        ctx.settings = settings
        return _convolve(engine, x, weight, bias, settings).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        (x, weight), (*geometry, groups) = ctx.saved_tensors, ctx.settings
        wanted = ctx.needs_input_grad[:3]
        gradients = torch.ops.aten.convolution_backward(
            gradient, x, weight, [len(weight)], *geometry, False, [0, 0], groups, wanted
        )
        return *gradients, None, None
