"""Which of the fast paths this device can take."""

import logging
from dataclasses import dataclass
from typing import Self

import torch
from torch.nn.attention.varlen import varlen_attn
from torch.utils._triton import has_triton

from czlm.pretrain.group import Group
from czlm.pretrain.plan import Plan

WORTH_COMPILING = 100_000_000
"""Tokens. Compiling takes a minute or two."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bf16: bool = False
    variable_length: bool = False
    compiled: bool = False

    @property
    def name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "CPU"

    @property
    def precision(self) -> str:
        return "bf16" if self.bf16 else "fp32"

    @classmethod
    def choose(cls, plan: Plan, group: Group) -> Self:
        settings, device = plan.settings, group.device
        if device.type == "cpu":
            native = torch.cpu._is_amx_tile_supported() or torch.cpu._is_avx512_bf16_supported()
            bf16 = settings.precision == "bf16" or (
                settings.precision == "auto" and bool(group.least(native))
            )
            return cls(device, bf16, compiled=bool(settings.compile))

        native = bool(group.least(torch.cuda.is_bf16_supported(including_emulation=False)))
        bf16 = native and settings.precision != "fp32"
        head_widths = {shape.width // shape.heads for shape in (plan.model, plan.generator) if shape}
        if not bf16:
            obstacle = "fp32" if native else "this GPU, which has no bf16 and trains in fp32"
        elif plan.model.dropout:
            obstacle = "model.dropout above 0"
        else:
            obstacle = (
                "" if all(_has_kernel(device, width) for width in head_widths) else "this GPU and head width"
            )
        if obstacle and group.ranks.leader:
            log.info("pretrain: no variable-length attention with %s; using the slower masked kind", obstacle)
        # Without Triton, which needs compute capability 7, compiling raises.
        worth_it = plan.tokens_until(plan.steps) >= WORTH_COMPILING and has_triton()
        return cls(device, bf16, not obstacle, worth_it if settings.compile is None else settings.compile)


def _has_kernel(device: torch.device, head_width: int) -> bool:
    states = torch.zeros(8, 1, head_width, dtype=torch.bfloat16, device=device)
    edges = torch.tensor([0, 8], dtype=torch.int32, device=device)
    try:
        varlen_attn(states, states, states, edges, edges, 8, 8)
    except RuntimeError:
        return False
    return True
