"""A faster float32 matrix product for AMD processors.

There, torch's default (Intel's MKL) reaches under half of the speed of oneDNN, which torch also ships. The model's own
modules still run; only the routine behind `linear` changes, and only during the engine's passes.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

# Below this the call's overhead outweighs the product.
_SMALLEST_WEIGHT = 1 << 16


def _product(states: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    return torch.ops.mkldnn._linear_pointwise(states, weight, bias, "none", [], "")


class _FrozenLinear(torch.autograd.Function):
    """oneDNN's product has no backward pass of its own. For a frozen weight, that is the same product transposed."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        ctx.save_for_backward(weight)
        return _product(states, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return _product(gradient, ctx.saved_tensors[0].T), None, None


class _OneDnnLinear(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.nn.functional.linear and not kwargs:
            states, weight, bias = args[0], args[1], args[2] if len(args) > 2 else None
            is_plain = type(weight) in (torch.Tensor, torch.nn.Parameter) and weight.is_cpu and weight.dim() == 2
            is_float32 = states.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
            if is_plain and is_float32 and weight.numel() >= _SMALLEST_WEIGHT and states.dim() > 1 and states.numel():
                if not torch.is_grad_enabled():
                    return _product(states, weight, bias)
                if not weight.requires_grad and (bias is None or not bias.requires_grad):
                    return _FrozenLinear.apply(states, weight, bias)  # type: ignore[no-untyped-call]
        return func(*args, **kwargs or {})


@cache
def _helps() -> bool:
    processor = torch.cpu.get_capabilities().get("cpu_name", "") if hasattr(torch.cpu, "get_capabilities") else ""
    return "AMD" in processor and torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()


def fast_kernels(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[object]:
    """`torch.backends.mkldnn.enabled = False` turns it off."""
    applies = device.type == "cpu" and dtype == torch.float32 and torch.backends.mkldnn.enabled and _helps()
    return _OneDnnLinear() if applies else nullcontext()
