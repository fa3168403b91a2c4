"""Linear layers in FP8, with each tensor scaled by its current maximum, as in torchao's default recipe."""

import torch
from torch import Tensor, nn

Scaled = tuple[Tensor, Tensor]


def cast(values: Tensor, dtype: torch.dtype) -> Scaled:
    largest = torch.finfo(dtype).max
    scale = values.abs().amax().float().clamp(min=1e-12) / largest
    return (values.float() / scale).clamp(-largest, largest).to(dtype), scale


def multiply(left: Scaled, right: Scaled, fast: bool = False) -> Tensor:
    rows, columns = left[0].contiguous(), right[0].t().contiguous().t()
    return torch._scaled_mm(rows, columns, left[1], right[1], out_dtype=torch.bfloat16, use_fast_accum=fast)


class TrainedMatmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x: Tensor, weight: Tensor) -> Tensor:
        x8, (w, w_scale) = cast(x, torch.float8_e4m3fn), cast(weight, torch.float8_e4m3fn)
        ctx.save_for_backward(*x8, w, w_scale)
        return multiply(x8, (w.t(), w_scale), fast=True)

    @staticmethod
    def backward(ctx, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, x_scale, w, w_scale = ctx.saved_tensors
        g, g_scale = cast(gradient, torch.float8_e5m2)
        return multiply((g, g_scale), (w, w_scale)), multiply((g.t(), g_scale), (x, x_scale))


class FrozenMatmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x: Tensor, codes: Tensor, transposed: Tensor, scale: Tensor) -> Tensor:
        ctx.save_for_backward(transposed, scale)
        return multiply(cast(x, torch.float8_e4m3fn), (codes.t(), scale), fast=True)

    @staticmethod
    def backward(ctx, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        transposed, scale = ctx.saved_tensors
        return multiply(cast(gradient, torch.float8_e5m2), (transposed.t(), scale)), None, None, None


class TrainedLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return TrainedMatmul.apply(x.flatten(0, -2), self.weight).unflatten(0, x.shape[:-1])


class FrozenLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return FrozenMatmul.apply(x.flatten(0, -2), self.codes, self.transposed, self.scale).unflatten(0, x.shape[:-1])


def convert(blocks: nn.ModuleList) -> None:
    """Changes the blocks' layers, which have no bias, but not their adapters. Frozen ones are cast once, in both layouts."""
    for name, layer in blocks.named_modules():
        if type(layer) is not nn.Linear or "lora_" in name:
            continue
        layer.__class__ = TrainedLinear if layer.weight.requires_grad else FrozenLinear
        if not layer.weight.requires_grad:
            codes, scale = cast(layer.weight.detach(), torch.float8_e4m3fn)
            for key, value in (("codes", codes), ("transposed", codes.t().contiguous()), ("scale", scale)):
                layer.register_buffer(key, value)
            layer.weight.data = layer.weight.new_empty(0)
