"""The names that czlm uses in each stage's folder, as globs.

A manifest lists a finished stage's files exactly. These tell czlm's files from the user's where there is
no such list: in a stage that is under way, and in one that czlm 0.1 finished. A file that is not named here
is never deleted from a stage that writes in place, not even by --restart.
"""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from glob import escape
from pathlib import Path

from czlm.workflow.inputs import INPUTS
from czlm_core.models import SENTENCE_FILES, TOKENIZER_FILES
from czlm_tokenizer import FILES as TOKENIZER

REPORT, LOG = "report.html", "logs/run.log"
HEX, DIGIT = "[0-9a-f]", "[0-9]"
STEP = f"step-{DIGIT * 8}"
MODEL = (
    *TOKENIZER_FILES,
    *SENTENCE_FILES,
    "config.json",
    "generation_config.json",
    "model.safetensors",
    f"{DIGIT}*_*/model.safetensors",
)
CHECKPOINT = ("state.json", "model.safetensors", "optimizer.safetensors", "*.config.json")
EXPORTS = ("model", "generator", "detector")


def _within(folders: tuple[str, ...], names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{folder}/{name}" for folder in folders for name in names)


RESULT = ("metrics.jsonl", "probes.json", *_within(EXPORTS, MODEL))
TRAINING = (
    *RESULT,
    "summary.json",
    "health.json",
    f"diverged/{DIGIT}*-metrics.jsonl",
    ".compiled-*",
    "tensorboard/events.out.tfevents.*",
    *_within((f"checkpoints/{STEP}", f"damaged/{STEP}*", f"diverged/{STEP}*"), CHECKPOINT),
    *_within((f"superseded/{STEP}*",), CHECKPOINT + RESULT),
)
TABLES = tuple(f"table.{suffix}" for suffix in ("csv", "md", "tex"))
STUDY_LAYOUT = (*TABLES, "submit.sh")
SPLITS = ("train", "heldout")

LAYOUT = {
    "corpus": ("report.json", INPUTS, *_within(SPLITS, (f"{DIGIT * 5}.parquet",))),
    "tokenizer": ("report.json", *TOKENIZER),
    "tokens": (
        "report.json",
        "index.json",
        "unigrams.npy",
        *_within(SPLITS, (f"{DIGIT * 5}.npy", "documents.npy")),
    ),
    "pretrain": (*TRAINING, *_within(("tokenizer",), (*TOKENIZER, "manifest.json"))),
    "embed": (*TRAINING, *_within(("examples",), ("*.arrow", f"*.teacher-{DIGIT}*-of-{DIGIT}*.npy"))),
    "eval": (
        *(f"results.{suffix}" for suffix in ("json", "csv", "md", "tex")),
        *_within(("units", "variants"), (f"{HEX * 16}.json",)),
        "units/.locks/*",
        *_within((f"models/*-{HEX * 8}/{HEX * 16}",), MODEL),
        *_within(("predictions/*",), (f"*-{HEX * 4}.jsonl", f"*-{HEX * 4}.kept.jsonl")),
    ),
    "release": _within((*EXPORTS, "tasks/*"), (*MODEL, "README.md", "onnx/model_int8.onnx")),
}


def example_records(embed: Path, sources: Iterable[str]) -> tuple[str, ...]:
    """They are named after the sources, past and present. A glob would take in the user's JSON files."""
    names = {*sources, *(escape(file.stem) for file in embed.glob("examples/*.arrow"))}
    return tuple(f"examples/{name}.json" for name in sorted(names))


def takes_in(source: Path, run: Path) -> bool:
    """Whether a path or a glob matches what a run writes. A folder's listing leaves out the runs below it."""
    texts = REPORT, "corpus/report.json", "corpus/train/0.parquet", "eval/results.csv", "release/a/README.md"
    places = {place for name in map(Path, texts) for place in (name, *name.parents)}
    return any(_matches(source.resolve().parts, (run.resolve() / place).parts) for place in places)


def _matches(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    if not pattern or not parts:
        return not pattern and not parts
    if pattern[0] == "**":
        return any(_matches(pattern[1:], parts[skipped:]) for skipped in range(len(parts) + 1))
    return (parts[0] == pattern[0] or fnmatchcase(parts[0], pattern[0])) and _matches(pattern[1:], parts[1:])
