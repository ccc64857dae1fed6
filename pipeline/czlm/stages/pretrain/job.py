"""Pretraining, as the shared loop sees it."""

import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import czlm_tokenizer
from czlm.errors import InputError
from czlm.stages.manifest import MANIFEST
from czlm.stages.pretrain import branching, history
from czlm.stages.pretrain.history import State
from czlm.stages.pretrain.plan import Plan
from czlm.stages.pretrain.records import TOKENIZER_COPY, SourceShare, Summary
from czlm.stages.pretrain.watching import Watcher
from czlm.stages.tokens.format import TokenIndex
from czlm.training.job import Job
from czlm.training.records import Metrics
from czlm_core.files import atomic
from czlm_eval import EvalSettings
from czlm_model.stored import PRETRAINED

if TYPE_CHECKING:
    from czlm.stages.pretrain.objectives.base import Pretraining
    from czlm.training.trainer import Trainer


@dataclass(frozen=True, kw_only=True)
class PretrainJob(Job):
    stage, state_type, summary_type, exports = "pretrain", State, Summary, PRETRAINED

    plan: Plan
    tokenizer: Path
    tokens: Path
    parent: branching.Parent | None = None
    parent_state: State | None = None
    watched: EvalSettings | None = None

    def objective(self, checkpoint: Path | None = None) -> "Pretraining":
        from czlm.stages.pretrain import start

        return start.objective_of(self.plan, self.tokenizer, self.tokens, checkpoint)

    def state(self, **progress: Any) -> State:
        plan = self.plan
        names = "seed", "model", "vocab_size", "steps", "warmup", "peak_rate", "causal_steps", "mix", "sizes"
        settings = {name: getattr(plan, name) for name in names}
        pretrain = plan.settings.model_copy(update={"weight_decay": plan.weight_decay})
        return State(**progress, **settings, pretrain=pretrain, parent=self.parent_state)

    def first_state(self) -> State | None:
        from czlm.training import snapshot

        if not (self.parent and self.parent_state):
            return None
        self.parent.keep()  # For scripts that were queued by hand.
        if damage := snapshot.damage(self.parent.copy, State):
            raise InputError(
                f"{branching.KEY}: that checkpoint is damaged: {damage}. "
                f"Name another. Or restore it, and delete {self.parent.copy}."
            )
        return self.parent_state.model_copy(deep=True)  # Training changes its record of the recent losses.

    def leads_to(self, state: State) -> bool:
        return history.leads_to(self.plan, state)

    def begin(self, trainer: "Trainer") -> None:
        with atomic(self.folder / TOKENIZER_COPY) as draft:
            draft.mkdir()
            for name in (*czlm_tokenizer.FILES, MANIFEST):
                shutil.copyfile(self.tokenizer / name, draft / name)
        plan = self.plan
        sizes = {part: model.num_parameters() for part, model in trainer.objective.parts().items()}
        settled = {"learning_rate": plan.peak_rate, "rate_factor": 1.0, "weight_decay": plan.weight_decay}
        summary = Summary(
            seed=plan.seed,
            model=plan.model,
            pretrain=plan.settings.model_copy(update=settled),
            steps=plan.steps,
            tokens=plan.tokens_until(plan.steps),
            flops=plan.flops,
            parameters=sizes["model"],
            generator_parameters=sizes.get("generator"),
            generator_width=plan.generator and plan.generator.width,
            max_length=plan.longest_row(plan.steps),
            unigram_entropy=TokenIndex.read(self.tokens / "index.json").unigram_entropy,
            sources=self._shares(),
            branchings=branching.history_of(plan),
            **trainer.setting,
        )
        trainer.announce(plan.model.architecture, summary)
        self.warn_of_passes({"the text": plan.passes}, most=100)

    def watching(
        self, trainer: "Trainer", write: Callable[[Metrics], None]
    ) -> AbstractContextManager[Callable[[int], None]]:
        if not (self.watched and trainer.group.ranks.leader):
            return super().watching(trainer, write)
        on_gpu = trainer.group.device.type == "cuda"
        return Watcher(
            self.plan,
            self.watched,
            self.folder,
            write,
            done=trainer.done,
            on_gpu=on_gpu,
            deadline=self.deadline,
        )

    def export(self, trainer: "Trainer") -> None:
        from czlm.stages.pretrain import export

        export.export(self.checkpoint(self.plan.steps), self.folder / TOKENIZER_COPY, self.folder)
        export.record_probes(trainer)

    def _shares(self) -> list[SourceShare]:
        plan, total = self.plan, self.plan.tokens_until(self.plan.steps)
        return [
            SourceShare(
                name=name, tokens=size, weight=plan.mix.get(name, 0), share=seen / total, epochs=seen / size
            )
            for name, (seen, size) in plan.tokens_by_source().items()
        ]
