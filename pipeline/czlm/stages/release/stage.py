"""The release stage: a run's models as stock folders with cards."""

import difflib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

from pydantic import JsonValue

from czlm.errors import InputError
from czlm.stages.release.history import Training
from czlm.stages.release.licenses import ON_THE_HUB
from czlm.stages.release.names import CARD, EMBEDDER, ONNX_FILE, TASKS
from czlm.stages.release.privacy import public_tree
from czlm.stages.release.settings import EmbedTraining, ReleaseSettings
from czlm.stages.stage import Effort, Pass, Sizes, Stage, Workspace, within
from czlm_model.stored import MODEL_FILES, PRETRAINED


@dataclass(frozen=True)
class ReleaseStage(Stage):
    files: ClassVar = within([*PRETRAINED, EMBEDDER, f"{TASKS}/*"], [*MODEL_FILES, CARD, ONNX_FILE])

    settings: ReleaseSettings
    folders: Mapping[str, Path]
    """Those of the earlier stages, by name."""
    licenses: Mapping[str, str | None] = field(default_factory=dict)
    """By source, as the recipe now has them: a licence can be filled in without rebuilding the corpus."""
    model: Path | None = None
    """The last model made; by default the pretrained one."""
    start: str | None = None
    """The folder or Hub name of the model that the run started from."""
    teacher: str | None = None
    embedding: EmbedTraining | None = None
    history: Callable[[], tuple[list[Training], dict[str, Training]]] | None = None
    """Gives the trainings of the starting model, and the run's own by stage."""
    kept_shares: Mapping[str, float] = field(default_factory=dict)

    def shape(self) -> dict[str, JsonValue]:
        shape: dict[str, JsonValue] = {**self.settings.shape(), "source_licenses": dict(self.licenses)}
        if self.embedding:
            shape["pair_licenses"] = dict(self.embedding.pairs)
        return {"release": public_tree(shape)}  # The manifest lies in the release too.

    def effort(self, text_bytes: float, parameters: int) -> Effort:
        return Effort(cpu_seconds=parameters / 1e4)

    def passes(self) -> list[Pass]:
        return [Pass("release", self._release)]

    def disk_bytes(self, sizes: Sizes) -> float:
        return (sizes.models + 1 + bool(self.embedding)) * sizes.model_bytes

    def check(self) -> None:
        if (name := self.settings.license) and name.lower() not in ON_THE_HUB:
            close = [*difflib.get_close_matches(name.lower(), ON_THE_HUB, n=3, cutoff=0.5), "other"]
            raise InputError(
                f"release.license: the Hub has no licence {name}. Choose one such as {', '.join(close)}."
            )
        if self.settings.onnx and not all(map(find_spec, ("onnx", "onnxruntime"))):
            raise InputError(
                "release.onnx needs more libraries. Run `pip install 'czlm[onnx]'`, or unset it."
            )

    def _release(self, workspace: Workspace, unit: int) -> None:
        from czlm.stages.release.building import build
        from czlm.stages.release.contents import Contents

        contents = Contents.of(self.folders, self.model)
        sources = contents.corpus.sources if contents.corpus else []
        licenses = {source.name: self.licenses.get(source.name) or source.license for source in sources}
        contents = replace(contents, start=self.start, teacher=self.teacher, embedding=self.embedding)
        earlier, trainings = self.history() if self.history else ([], {})
        # A branch has also learned from its parent's sources.
        learned = trainings["pretrain"].licenses if "pretrain" in trainings else {}
        licenses |= {name: terms for name, terms in learned.items() if name not in licenses}
        contents = replace(contents, licenses=licenses, earlier=earlier, trainings=trainings)
        contents = replace(contents, kept_shares=self.kept_shares)
        build(contents, self.settings, workspace.out)
