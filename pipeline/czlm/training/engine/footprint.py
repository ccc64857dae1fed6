"""What an engine keeps and sends. It needs no torch, since `czlm plan` uses it too."""

from dataclasses import dataclass

TALLIES = 2
"""Small all-reduces in a step, beside the engine's: one of counts and votes, and one of metrics."""


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """Of one rank, in bytes. It counts norms and biases like the other weights."""

    zero: bool
    ranks: int
    parameters: int
    matrices: int
    """Of those parameters, the ones under Muon."""
    bf16: bool
    bf16_exchange: bool

    @property
    def optimizer_bytes(self) -> float:
        """The fp32 weights and the moments."""
        return 12 * self._under_adam + 8 * self.matrices / self.ranks

    @property
    def kept_bytes(self) -> float:
        """Between steps: those, the weights that it computes with, and DDP's buckets."""
        if self.zero:
            return self.optimizer_bytes + self._weight_bytes * self.parameters
        buckets = 4 * self._under_adam * (self.ranks > 1)
        return self.optimizer_bytes + buckets + 2 * self.parameters * self.bf16

    @property
    def gradient_bytes(self) -> float:
        """That of a micro-batch, and the sum in fp32."""
        return (self._weight_bytes + 4) * self.parameters

    @property
    def update_bytes(self) -> float:
        """What an update or a checkpoint allocates: one whole copy, and three of the rank's own part."""
        return 4 * self.parameters + 3 * 4 * (self._under_adam + self.matrices / self.ranks)

    @property
    def peak_bytes(self) -> float:
        """Without activations."""
        return self.kept_bytes + self.gradient_bytes + self.update_bytes

    @property
    def sent_bytes(self) -> float:
        """In a step, by ring algorithms. An all-reduce sends twice what a reduce-scatter does."""
        gradient = (2 if self.bf16_exchange else 4) * self.parameters * (1 if self.zero else 2)
        weights = self._weight_bytes * (self.parameters if self.zero else self.matrices)
        return (gradient + weights) * (self.ranks - 1) / self.ranks

    @property
    def collectives(self) -> int:
        """In a step. ZeRO scatters and gathers each flat parameter, and adds up the gradient's norm."""
        if self.ranks == 1:
            return 0
        muon = self.matrices > 0
        return TALLIES + (2 * (2 + muon) + 1 if self.zero else 2 + 2 * muon)

    @property
    def _under_adam(self) -> float:
        return (self.parameters - self.matrices) / (self.ranks if self.zero else 1)

    @property
    def _weight_bytes(self) -> int:
        return 2 if self.bf16 else 4
