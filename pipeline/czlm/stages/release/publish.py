"""Uploads one released folder to the Hub in one commit."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from huggingface_hub import (
    CommitOperation,
    CommitOperationAdd,
    CommitOperationDelete,
    HfApi,
    ModelInfo,
    constants,
    get_token,
    metadata_load,
    metadata_save,
)
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from czlm.errors import Failure, InputError
from czlm.stages.inventory import check_whole
from czlm.stages.release.contents import Contents, ReleasedModel, evaluated_models, sound
from czlm.stages.release.history import HISTORY_KEY, stated_history
from czlm.stages.release.leaks import leaks
from czlm.stages.release.names import CARD, CARD_NAME_LINE, EMBEDDER, models_in
from czlm.stages.release.privacy import scrub
from czlm.stages.release.settings import ReleaseSettings
from czlm_core.errors import causes_of
from czlm_core.files import files_under
from czlm_eval import Results
from czlm_model.stored import StoredModel

log = logging.getLogger(__name__)

SIGN_IN = "Run `hf auth login`, or set HF_TOKEN, with a token that may write."
MILESTONE_CARD = """# {repo} at step {step}

These are the weights after {step:,} steps of pretraining, for studying how the model learns.
The finished model is on the branch `main`, whose card gives the data, the settings and the licence.

```python
from transformers import AutoModel

model = AutoModel.from_pretrained("{repo}", revision="step-{step}")
```
"""


@dataclass(frozen=True)
class Upload:
    """What would be sent, worked out without the network."""

    folder: Path
    repo: str
    public: bool
    files: dict[str, Path]
    """By their path in the repository."""
    revision: str | None = None
    """The branch of a milestone, which holds these files alone."""


def plan(folder: Path, repo: str, scratch: Path, *, public: bool) -> Upload:
    """`folder` is a released model, a run, or what `czlm eval` made, which is first released in `scratch`."""
    try:
        validate_repo_id(repo)
    except HFValidationError as error:
        raise InputError(
            f"--repo {repo} is not a name that the Hub takes. Write it as OWNER/NAME."
        ) from error
    if evaluated := evaluated_models(folder):
        folder, released = evaluated[0].source.root, _release(evaluated, folder, scratch)
    else:
        folder = released = check_whole(_released(folder))
        # An earlier czlm may have released it unchecked. A network runs only if its config names a class.
        if (stored := StoredModel(folder)).stock_class or stored.has_ngrams:
            _check_health(ReleasedModel(folder.name, stored, stored.kind), folder)
    return Upload(folder, repo, public, _files(released, folder))


def plan_milestone(main: Upload, model: Path, step: int) -> Upload:
    """`model` is a fresh export of that step. Its card has the terms of `main`, but no scores."""
    stored, revision = StoredModel(model), f"step-{step}"
    _check_health(item := ReleasedModel(revision, stored, stored.kind), Path(revision))
    scrub(model, item)
    metadata = metadata_load(main.files[CARD]) or {}
    for key in "model-index", "pipeline_tag", "library_name", HISTORY_KEY:
        metadata.pop(key, None)
    (model / CARD).write_text(MILESTONE_CARD.format(repo=main.repo, step=step), encoding="utf-8")
    metadata_save(model / CARD, metadata)
    return replace(main, folder=model, files=_files(model, model), revision=revision)


def send(upload: Upload) -> str:
    """Return the repository's address. The Hub skips what it already has, so a repeat is cheap and safe."""
    if not get_token():
        raise InputError(f"There is no Hub token. {SIGN_IN}")
    try:
        return _commit(HfApi(), upload)
    except InputError:
        raise
    except Exception as error:  # The client raises a different type for each transport and version.
        raise _explained(error, upload.repo) from error


def _files(released: Path, folder: Path) -> dict[str, Path]:
    if found := leaks(released):
        raise InputError(f"{folder} was not published: {'; '.join(found)}. Remove that and publish again.")
    names = [file.relative_to(released) for file in files_under(released)]
    # Editors and notebooks leave hidden files behind.
    shown = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    return {name.as_posix(): released / name for name in shown}


def _released(folder: Path) -> Path:
    """A run stands for its embedder or, without one, for its encoder."""
    places = [root / name for root in (folder, folder / "release") for name in (EMBEDDER, "model")]
    for candidate in (folder, *places):
        if (candidate / "config.json").is_file() and (candidate / CARD).is_file():
            others = [other.root for other in models_in(candidate.parent) if other.root != candidate]
            if candidate != folder and others:
                log.info("To publish another of this run's models, name its folder:")
                for other in others:
                    log.info("  %s", other)
            return candidate
    raise InputError(
        f"{folder} holds no released model. Name a finished run, a folder inside its release/, or the folder "
        "in which `czlm eval` fine-tuned a model; `czlm status` shows how far a run has come."
    )


def _check_health(item: ReleasedModel, folder: Path) -> None:
    if not sound([item]):
        raise InputError(f"{folder} was not published, since its model collapsed. Train it again.")


def _release(evaluated: list[ReleasedModel], folder: Path, scratch: Path) -> Path:
    """A model that evaluation kept gets a card and passes the gate, like any other."""
    from czlm.stages.release.building import build

    if len(evaluated) > 1:
        names = ", ".join(str(item.source.root) for item in evaluated)
        raise InputError(f"{folder} has more than one model. Name one of them: {names}")
    (item,) = evaluated
    _check_health(item, folder)
    assert item.tuning
    start = item.tuning.kept.base_model
    earlier = stated_history(start) if start else []
    contents = Contents(evaluated, Results(tasks=[item.tuning.task]), start=start, earlier=earlier)
    build(contents, ReleaseSettings(), scratch)
    return scratch / item.name


def _commit(api: HfApi, upload: Upload) -> str:
    # Always created private: a broken upload must not leave an empty public repository.
    url = api.create_repo(upload.repo, private=True, exist_ok=True)
    repo = url.repo_id
    before = api.model_info(repo)
    if not before.private and not upload.public:
        raise InputError(
            f"{repo} exists and is public. Add --public to publish there, or choose another name."
        )

    card = upload.files[CARD].read_bytes().replace(CARD_NAME_LINE.encode(), f'name = "{repo}"'.encode())
    contents: dict[str, Path | bytes] = {**upload.files, CARD: card}
    additions = [CommitOperationAdd(name, content) for name, content in contents.items()]
    if revision := upload.revision:
        api.create_branch(repo, branch=revision, exist_ok=True)
        # A new branch starts with the files of main, which are another model's.
        inherited = _others(api.model_info(repo, revision=revision), contents)
        operations: list[CommitOperation] = [*additions, *map(CommitOperationDelete, inherited)]
        api.create_commit(repo, operations, commit_message="Upload a checkpoint", revision=revision)
        return f"{url}/tree/{revision}"
    api.create_commit(repo, additions, commit_message="Upload the model and its card")
    if upload.public and before.private:
        api.update_repo_settings(repo, private=False)
    if left := _others(before, contents):
        log.warning("%s also holds files that are not in this release: %s", repo, ", ".join(left))
    return str(url)


def _others(held: ModelInfo, names: Iterable[str]) -> list[str]:
    return sorted({file.rfilename for file in held.siblings or ()} - {*names, ".gitattributes"})


def _explained(error: BaseException, repo: str) -> Exception:
    cause = next((each for each in causes_of(error) if isinstance(each, HfHubHTTPError)), None)
    if cause is None or (status := cause.response.status_code) == 429 or status >= 500:
        reason = str(cause or error.__cause__ or error).strip().partition("\n")[0]
        return Failure(
            f"The upload to {constants.ENDPOINT} broke off: {reason}. "
            "Run the same command again; large files that have arrived are not sent twice."
        )
    reason = " ".join((cause.server_message or str(error)).split()).rstrip(".")
    if status == 401:
        return InputError(f"The Hub did not accept the token: {reason}. {SIGN_IN}")
    if status == 400:
        return InputError(
            f"The Hub refused the files: {reason}. Check release.license and the card's metadata."
        )
    return InputError(
        f"The Hub refused to write to {repo}: {reason}. "
        "Check the owner's name, and that the token may write there."
    )
