"""Muon: momentum for the weight matrices, orthogonalised before it is applied.

torch's own Muon wants a parameter for each matrix, and always computes in bf16, which most CPUs emulate.
This one works on a rank's slice of a flat parameter, which `divide` fills with whole matrices.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby

import torch
from torch import Tensor

MOMENTUM = 0.9
QUINTIC = 3.4445, -4.775, 2.0315
ITERATIONS = 5
ADAM_RMS = 0.2
"""About the size of an entry of AdamW's update. Scaled to it, Muon shares AdamW's rate and weight decay."""


def divide(shapes: Mapping[str, torch.Size], ranks: int) -> list[list[str]]:
    """Each rank's matrices, with equal shapes together. With few matrices, some ranks get none.

    Every share is padded to the largest, so each matrix goes to the smallest share, large ones first.
    """
    shares: list[list[str]] = [[] for _ in range(ranks)]
    sizes = [0] * ranks
    for name in sorted(shapes, key=lambda name: -shapes[name].numel()):
        rank = sizes.index(min(sizes))
        shares[rank].append(name)
        sizes[rank] += shapes[name].numel()
    return [sorted(share, key=shapes.__getitem__) for share in shares]


def update(gradient: Tensor, momentum: Tensor, shapes: Sequence[torch.Size], dtype: torch.dtype) -> Tensor:
    """What to subtract from these matrices, at a learning rate of 1. It overwrites the gradient."""
    ahead = gradient.lerp_(momentum.lerp_(gradient, 1 - MOMENTUM), MOMENTUM)  # Nesterov's.
    alike = [(shape, len(list(run))) for shape, run in groupby(shapes)]
    sizes = [count * shape.numel() for shape, count in alike]
    for (shape, _), run in zip(alike, ahead[: sum(sizes)].split(sizes), strict=True):
        matrices = run.view(-1, *shape)
        matrices.copy_(orthogonalise(matrices.to(dtype))).mul_(ADAM_RMS * max(shape) ** 0.5)
    return ahead


def orthogonalise(matrices: Tensor) -> Tensor:
    """Newton-Schulz on [count, rows, columns]: the singular values go to about 1, and the vectors stay."""
    _, rows, columns = matrices.shape
    if rows > columns:
        return orthogonalise(matrices.mT).mT
    a, b, c = QUINTIC
    x: Tensor = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    if columns >= 2 * rows and x.dtype == torch.float32:
        # In two parts: over all the iterations, the Gram matrix would gather 30 times the rounding error.
        return _through_gram(_through_gram(x, 2), ITERATIONS - 2)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def _through_gram(x: Tensor, iterations: int) -> Tensor:
    """The same iterations on the small square matrix, with only two wide products. bf16 is too coarse."""
    a, b, c = QUINTIC
    gram = x @ x.mT
    product: Tensor | None = None
    for left in reversed(range(iterations)):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        product = factor if product is None else factor @ product
        if left:
            gram = factor @ gram @ factor
    assert product is not None
    return product @ x
