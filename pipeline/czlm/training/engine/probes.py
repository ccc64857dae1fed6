"""Small trials of the fast paths. Each gives what is in the way, or None."""

import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from czlm.training.group import Group
from czlm.training.model import reference
from czlm.training.model.attention import Layout, packed_attention

DOCUMENTS = (160, 1, 30, 129)
"""Two rows of 160: longer than a kernel's tile and than the window."""
EMPTY_DOCUMENTS = 60
KINDS = {"": (None, False), " under a window": (17, False), " under a causal mask": (None, True)}
"""Of attention: the window, and whether it is causal."""
TOLERANCE = 0.02
"""Of an error's norm against the result's. Rounding to bf16 accounts for about 0.003."""
TOOL_CHAIN = "a C and a C++ compiler, Python's headers, and Triton on a GPU"
ON_A_GPU: dict[str, Any] = {
    "triton.cudagraphs": True,
    # It leaves sums unwritten that go into slices of one tensor, as a flat gradient's do: pytorch#193061.
    "triton.mix_order_reduction": False,
}


def compile_for(device: torch.device, function: Callable[..., Any]) -> Callable[..., Any]:
    """As one graph, or not at all: a graph break would cost most of the gain without a word."""
    options = ON_A_GPU if device.type == "cuda" else None
    return torch.compile(
        function, dynamic=False, fullgraph=True, backend=backend_for(device), options=options
    )


def backend_for(device: torch.device) -> str:
    """`aot_eager` traces as Inductor does, without its minutes in the C++ compiler."""
    return "aot_eager" if device.type == "cpu" and reference.asked_for() else "inductor"


def compiler_obstacle(device: torch.device) -> str | None:
    """Only a trial shows whether the C compiler and the headers that Triton needs are there."""
    values = torch.arange(8.0, device=device)
    try:
        right = torch.allclose(compile_for(device, _kernel)(values), _kernel(values))
    except Exception as error:  # A broken tool chain fails in any way.
        return f"{reason_of(error)}; it needs {TOOL_CHAIN}"
    finally:
        torch.compiler.reset()
    return None if right else "a compiled kernel gave a wrong result"


def attention_obstacle(device: torch.device, head_width: int) -> str | None:
    """Compare the variable-length kernel with masked attention in fp32, forward and backward."""
    if device.type == "cpu":
        reference.register()
    lengths = torch.tensor([0, *DOCUMENTS, *[0] * EMPTY_DOCUMENTS])
    boundaries = lengths.cumsum(0).to(device, torch.int32)
    positions = torch.cat([torch.arange(length) for length in DOCUMENTS]).view(2, -1).to(device)
    random = torch.Generator().manual_seed(0)
    states = torch.randn(*positions.shape, 4, 2, head_width, generator=random).to(device, torch.bfloat16)
    for kind, (window, causal) in KINDS.items():
        expected = _attend(states.float(), Layout.of(positions, None, torch.float32), window, causal)
        try:
            found = _attend(states, Layout.of(positions, boundaries, torch.bfloat16), window, causal)
        except RuntimeError as error:
            return reason_of(error)
        for name, wanted in expected.items():
            if not (found[name] - wanted).norm() <= TOLERANCE * wanted.norm():  # NaN fails too.
                return f"its {name} is wrong{kind}"
    return None


def arithmetic_obstacle(device: torch.device) -> str | None:
    """A failing GPU may still run kernels. Products of small whole numbers are exact in every precision."""
    left, right = torch.randint(-4, 5, (2, 1024, 1024), generator=torch.Generator().manual_seed(0)).float()
    try:
        product = (left.to(device) @ right.to(device)).cpu()
    except RuntimeError as error:
        return reason_of(error)
    return None if product.equal(left @ right) else "a matrix product came out wrong"


def exchange_obstacle(group: Group) -> str | None:
    """Send whole numbers, whose sums fp32 holds exactly, through a step's collectives. All ranks ask."""
    count = group.ranks.count
    pattern = torch.arange(1024.0 * count, device=group.device) % 251
    own, expected = pattern + group.ranks.rank, pattern * count + count * (count - 1) // 2
    sums = {
        "a reduce-scatter with an all-gather": group.gather(group.scatter_sum(own), into=own.clone()),
        "an all-reduce": group.add_up(own),
    }
    return next((f"{name} came out wrong" for name, found in sums.items() if not found.equal(expected)), None)


def bus_bandwidth(group: Group) -> str:
    """As nccl-tests defines it, so that it compares with a link's rating. All ranks must ask."""
    megabytes, rounds, count = 256 if group.device.type == "cuda" else 4, 5, group.ranks.count
    values = torch.zeros(megabytes * 250_000, device=group.device)
    group.add_up(values)[0].item()  # Opens the connections, which should not be timed.
    started = time.perf_counter()
    for _ in range(rounds):
        group.add_up(values)
    values[0].item()  # Waits for the GPU.
    seconds = max(group.each(time.perf_counter() - started)) / rounds
    return f"{megabytes / 1000 / seconds * 2 * (count - 1) / count:.2f} GB/s bus bandwidth"


def reason_of(error: BaseException) -> str:
    """One line. The compiler wraps the error that says what is missing."""
    inner = getattr(error, "inner_exception", error)
    return f"{type(inner).__name__}: {inner}".partition("\n")[0][:300].rstrip(".")


def _kernel(values: Tensor) -> Tensor:
    return values.sin() * 2


def _attend(states: Tensor, layout: Layout, window: int | None, causal: bool) -> dict[str, Tensor]:
    """`states` is [rows, seq_len, 4, heads, width]: queries, keys, values and the output's gradient."""
    *inputs, upstream = states.detach().requires_grad_().unbind(2)
    query, key, value = (part.transpose(1, 2) for part in inputs)
    scaling = query.shape[-1] ** -0.5
    layout = layout._replace(causal=causal)
    output, _ = packed_attention(
        None, query, key, value, None, layout=layout, scaling=scaling, sliding_window=window
    )
    gradients = torch.autograd.grad(output, inputs, upstream.detach())
    names = "output", "gradient for queries", "gradient for keys", "gradient for values"
    return {name: result.detach().float() for name, result in zip(names, (output, *gradients), strict=True)}
