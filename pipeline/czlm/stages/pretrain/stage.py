"""Pretraining as a stage of the pipeline."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from pydantic import JsonValue

from czlm.errors import InputError
from czlm.stages.manifest import MANIFEST, Manifest
from czlm.stages.pretrain import branching, health, history, rules
from czlm.stages.pretrain.job import PretrainJob
from czlm.stages.pretrain.plan import Plan, shaping_keys
from czlm.stages.pretrain.records import PROBES, TOKENIZER_COPY
from czlm.stages.pretrain.settings import PretrainSettings
from czlm.stages.stage import STEP_FLOPS, Cost, Effort, within
from czlm.stages.tokens.format import TokenIndex
from czlm.stages.tokens.stage import check_tokenizer
from czlm.stages.training_stage import TrainingStage, training_files
from czlm.training import origin
from czlm.training.settings import ModelSettings
from czlm_core.files import folder_digest, json_digest
from czlm_eval import EvalSettings
from czlm_model.hub import on_disk
from czlm_model.stored import PRETRAINED, StoredModel
from czlm_tokenizer import FILES

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PretrainStage(TrainingStage):
    files: ClassVar = (
        *training_files(PRETRAINED, PROBES),
        *within([TOKENIZER_COPY], [*FILES, MANIFEST]),
    )

    seed: int
    model: ModelSettings
    settings: PretrainSettings
    mix: dict[str, float]
    asked_vocab_size: int
    """Stands in for the real size until the tokens exist."""
    tokenizer: Path
    tokens: Path
    folder: Path
    ranks: int = 1
    watched: EvalSettings | None = None
    """With the tasks of `pretrain.watch` alone."""
    parent: branching.Parent | None = None

    def shape(self) -> dict[str, JsonValue]:
        return shaping_keys(self.seed, self.model, self.settings) | {"weights": dict(self.mix)}

    def inputs(self) -> dict[str, str | None]:
        digests = {key: origin.digest(name) for key, name in self.models().items()}
        if self.parent:
            state = self._known_parent()
            digests[branching.KEY] = json_digest(state.files) if state else None
        return digests

    def reserve(self) -> None:
        if self.parent:
            self.parent.keep()

    def check(self) -> None:
        rules.check(plan := self.plan())
        if doubt := health.doubtful_rate(plan):
            log.warning("%s", doubt)
        if (name := self.model.init_from) and (folder := on_disk(name)) and StoredModel(folder).modules:
            log.warning(
                "%s is a sentence model. Even a few steps of pretraining damage its vectors. "
                "Set pretrain.steps=0, and adapt it with an embed section.",
                name,
            )
        super().check()

    def effort(self, text_bytes: float, parameters: int) -> Effort:
        return Effort(flops=self.cost().flops + STEP_FLOPS * self.cost().steps)

    def digest(self, folder: Path) -> str:
        return json_digest([folder_digest(folder / part) for part in ("model", "generator")])

    def cost(self) -> Cost:
        """A branch's is that of its own steps."""
        plan = self.plan()
        rules.check(plan)
        parameters, *generator = map(plan.parameters, plan.models)
        tokens = plan.tokens_until(plan.steps) - plan.tokens_until(plan.origin)
        flops = plan.flops - plan.flops_until(plan.origin)
        return Cost(parameters, plan.steps - plan.origin, tokens, flops, *generator)

    def plan(self) -> Plan:
        """The plan, as it continues its parent and the checkpoints that there are."""
        index, digests = self._index(), self._digests()
        plan = Plan.of(
            self.seed, self.model, self.settings, index.vocab_size if index else self.asked_vocab_size
        )
        plan = replace(plan, mix=self.mix, sizes=index.sizes("train") if index else {})
        if parent := self._parent_state():
            plan = branching.branched(plan, parent, digests["the tokenizer"])
        return history.continuing(plan, history.State.kept_in(self.folder), digests)

    def job(self) -> PretrainJob:
        """All that a rank needs. It fails here, before any rank can be left waiting for another."""
        if Manifest.of(self.tokens) is None:
            raise InputError("Pretraining needs the tokens stage. Run `czlm run --until tokens` first.")
        check_tokenizer(self.tokens, self.tokenizer)
        plan = self.plan()
        rules.check(plan)
        special = TokenIndex.read(self.tokens / "index.json").special
        if special.mask == special.sep and not plan.model.family.causal:
            raise InputError("tokens.from: that run's tokenizer has no mask token. Use an encoder's tokens.")
        inputs = {name: digest for name, digest in self._digests().items() if digest}
        return PretrainJob(
            plan=plan,
            inputs=inputs,
            folder=self.folder,
            parent=self.parent,
            parent_state=self._parent_state(),
            watched=self.watched,
            tokenizer=self.tokenizer,
            tokens=self.tokens,
        )

    def models(self) -> dict[str, str]:
        names = {
            "model.init_from": self.model.init_from,
            "pretrain.generator.init_from": self.settings.generator.init_from,
        }
        return {key: name for key, name in names.items() if name}

    def _known_parent(self) -> history.State | None:
        """Once the branch has checkpoints, it needs no more than their record of it."""
        assert self.parent
        return self.parent.state() or next((own.parent for own in history.State.kept_in(self.folder)), None)

    def _parent_state(self) -> history.State | None:
        if not self.parent:
            return None
        if not (state := self._known_parent()):
            raise InputError(
                f"{branching.KEY}: {self.parent.named} is no checkpoint, or its run has deleted it. Name a "
                "folder in RUN/pretrain/checkpoints, and list in `milestones` the steps that must stay."
            )
        if not state.sizes and (index := self._index()):  # It has no record of them, so they must be today's.
            sizes = {name: size for name, size in index.sizes("train").items() if name in state.mix}
            return state.model_copy(update={"sizes": sizes})
        return state

    def _index(self) -> TokenIndex | None:
        return TokenIndex.read(file) if (file := self.tokens / "index.json").exists() else None

    def _digests(self) -> dict[str, str | None]:
        return self.digests({"the tokenizer": self.tokenizer, "the corpus": self.tokens})
