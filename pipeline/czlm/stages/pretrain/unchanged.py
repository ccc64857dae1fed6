"""The pretrain stage with no steps: the starting model goes on as it is, or cut down."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from czlm.errors import InputError
from czlm.stages.pretrain import cost
from czlm.training import origin
from czlm.training.records import checkpoint_steps
from czlm.training.settings import ModelSettings
from czlm.workflow.stage import Cost, Effort, Pass, Sizes, Stage, Workspace
from czlm_core.files import folder_digest
from czlm_core.models import download_sizes, encoder_folder, is_sentence_model, locate, on_disk

KEY = "model.init_from"


@dataclass(frozen=True)
class StartStage(Stage):
    model: ModelSettings
    trim: int | None
    tokenizer: Path
    folder: Path

    @property
    def name(self) -> str:
        if self.model.init_from is None:
            raise InputError(f"pretrain.steps is 0, so there must be a model to start from. Set {KEY}.")
        return self.model.init_from

    def shape(self) -> dict[str, JsonValue]:
        return {"model": self.model.shape(), "pretrain": {"steps": 0}}

    def inputs(self) -> dict[str, str | None]:
        return {KEY: origin.whole_digest(self.name)}

    def needs_fetch(self) -> bool:
        return not on_disk(self.name)

    def download_sizes(self) -> dict[str, int | None]:
        return download_sizes([self.name])

    def fetch(self) -> None:
        locate(self.name, key=KEY)

    def check(self) -> None:
        origin.read_config(self.name, KEY)
        if steps := checkpoint_steps(self.folder):
            raise InputError(
                f"The checkpoints up to step {steps[-1]} would be lost: pretrain.steps is now 0. "
                "Undo that, choose another --out, or discard them with --restart pretrain."
            )

    def effort(self, text_bytes: float, parameters: int) -> Effort:
        return Effort(cpu_seconds=parameters / 1e6)

    def passes(self) -> list[Pass]:
        return [Pass("take", self._take)]

    def digest(self, folder: Path) -> str:
        return folder_digest(folder / "model")

    def cost(self) -> Cost:
        config = origin.read_config(self.name, KEY)
        entries = min(self.trim or config["vocab_size"], config["vocab_size"])
        return Cost(cost.parameters(self.model, entries, config["max_position_embeddings"]), 0, 0, 0)

    def disk_bytes(self, sizes: Sizes) -> float:
        return sizes.model_bytes

    def _take(self, workspace: Workspace, _unit: int) -> None:
        import torch
        import transformers

        from czlm.training.model import saving, stock, surgery

        folder, out = locate(self.name, key=KEY), workspace.out / "model"
        encoder = encoder_folder(folder)
        old, new = map(transformers.AutoTokenizer.from_pretrained, (encoder, self.tokenizer))
        if (kept := surgery.kept_entries(old, new)) is None:
            raise InputError(
                f"tokenizer: {self.name} has no embeddings for this vocabulary, and pretrain.steps is 0. "
                "Remove the tokenizer's keys, or pretrain."
            )
        transformers.logging.disable_progress_bar()
        torch.manual_seed(0)  # For a pooler that the model may lack.
        (saved_as, *_) = transformers.AutoConfig.from_pretrained(encoder).architectures or [""]
        heads = self.model.family.lm_class, "ForPreTraining"
        pretraining = saved_as.endswith(heads) and hasattr(transformers, saved_as)
        model = getattr(transformers, saved_as if pretraining else "AutoModel").from_pretrained(
            encoder, dtype=torch.float32
        )
        surgery.keep_entries(model, kept)
        surgery.keep_layers(model, self.model.kept_layers)
        shutil.rmtree(out, ignore_errors=True)
        saving.write_stock(
            model,
            self.tokenizer,
            out,
            max_length=min(old.model_max_length, stock.positions_of(model.config)),
            token_types=self.model.family.token_types and "token_type_ids" in old.model_input_names,
        )
        if is_sentence_model(folder):
            from czlm_eval.embedding import Embedder

            Embedder(folder).save_modules(out)
