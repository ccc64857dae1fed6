"""What a stage hands to each of its ranks. It imports no torch, so a process can prepare before that."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from czlm import stop
from czlm.training.records import (
    PARENT,
    SUMMARY,
    CheckpointState,
    Health,
    Metrics,
    RollBack,
    TrainingSummary,
    checkpoint_folder,
    recent_metrics,
)
from czlm.training.schedule import Schedule
from czlm.trees import Tree
from czlm_core.files import json_digest

if TYPE_CHECKING:
    from czlm.training.objective import Objective
    from czlm.training.trainer import Trainer

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    stage: ClassVar[str]
    state_type: ClassVar[type[CheckpointState]]
    summary_type: ClassVar[type[TrainingSummary]]
    exports: ClassVar[tuple[str, ...]]
    """The folders that `export` may write."""

    plan: Schedule
    inputs: dict[str, str]
    """Digests of what is trained on, for the checkpoints to record."""
    folder: Path
    started: float = field(default_factory=lambda: stop.STARTED)

    @abstractmethod
    def objective(self, checkpoint: Path | None = None) -> "Objective":
        """With that checkpoint's weights, or with first weights that follow from torch's seed."""

    @abstractmethod
    def state(self, **progress: Any) -> CheckpointState:
        """A checkpoint's record, from the fields that every stage's has."""

    @abstractmethod
    def begin(self, trainer: "Trainer") -> None:
        """Write the summary, and say what is about to be trained."""

    @abstractmethod
    def export(self, trainer: "Trainer") -> None:
        """Write the finished models."""

    def watching(
        self, trainer: "Trainer", write: Callable[[Metrics], None]
    ) -> AbstractContextManager[Callable[[int], None]]:
        """Yields the function to call with the step of each checkpoint that has been written."""
        return nullcontext(lambda step: None)

    def finish(self, trainer: "Trainer") -> None:
        self.export(trainer)
        final = next(reversed(recent_metrics(self.folder)), None)
        ending = {"final": final, "warnings": list(Health.of(self.folder).warnings)} | trainer.setting
        self.summary_type.read(self.folder / SUMMARY).model_copy(update=ending).write(self.folder / SUMMARY)

    def warn_of_passes(self, passes: dict[str, float], most: int) -> None:
        if many := [name for name, times in passes.items() if times > most]:
            log.warning(
                "Training makes %.0f passes over %s, so the model may learn it by heart. "
                "Watch the held-out loss; add text, or lower %s.steps.",
                *(passes[many[0]], many[0], self.stage),
            )

    def first_state(self) -> CheckpointState | None:
        """Of the checkpoint that it starts from while it has none of its own."""
        return None

    def checkpoint(self, step: int) -> Path:
        return self.folder / PARENT if step == self.plan.origin else checkpoint_folder(self.folder, step)

    def leads_to(self, state: Any) -> bool:
        """Whether the steps behind that checkpoint are this plan's first steps."""
        return True

    def after(self, roll_backs: tuple[RollBack, ...]) -> Self:
        return replace(self, plan=replace(self.plan, roll_backs=roll_backs))

    @property
    def shaping_settings(self) -> Tree:
        plan = self.plan
        own = plan.settings.shape() | {"weight_decay": plan.weight_decay}
        return {"seed": plan.seed, "model": plan.model.shape(), self.stage: own}

    @property
    def identity(self) -> str:
        return json_digest([self.shaping_settings, self.inputs])

    @property
    def deadline(self) -> float:
        """When to have saved, in seconds since the epoch. It leaves time for the last step and the exit."""
        hours = self.plan.settings.max_hours
        return self.started + hours * 3600 - min(hours * 360, 300) if hours else math.inf
