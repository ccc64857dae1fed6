"""Whether a compiled graph gives the right gradient, judged for each tensor apart."""

from collections.abc import Mapping

import torch
from torch import Tensor

ROUNDING_MARGIN = 3
"""Times the uncompiled path's own error. That is all there is to a gradient of zero, such as a key bias's."""
DROPOUT_MARGIN = 10
"""With dropout that error is as large as the gradient, and only a gross fault stands out."""
TOLERANCE = 0.05
"""Of a tensor's norm."""
FEW = 16
"""In a tensor with fewer entries, one draw of the rounding error says little about the next."""


def obstacle(
    compiled: Mapping[str, Tensor],
    uncompiled: Mapping[str, Tensor],
    exact: Mapping[str, Tensor],
    margin: float = ROUNDING_MARGIN,
) -> str | None:
    """`uncompiled` has the graph's precision and kernels. `exact` is from fp32 and masked attention.

    It measures the distance between two gradients, and so their directions as well as their norms.
    """
    whole = torch.stack([part.norm() for part in exact.values()]).norm()
    if not whole.isfinite():
        return None  # The batch or the weights are at fault, which the step itself will show.

    def is_right(name: str) -> Tensor:
        wanted = exact[name]
        floor = whole * (1e-3 if wanted.numel() < FEW else 1e-6)
        allowed = margin * (uncompiled[name] - wanted).norm() + TOLERANCE * wanted.norm() + floor
        right: Tensor = (compiled[name] - wanted).norm() <= allowed  # NaN is not.
        return right

    verdicts = torch.stack([is_right(name) for name in exact]).tolist()
    wrong = [name for name, right in zip(exact, verdicts, strict=True) if not right]
    return f"it gives a wrong gradient for {wrong[0]}" if wrong else None
