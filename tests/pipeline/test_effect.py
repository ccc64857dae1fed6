"""No setting is without effect: it changes a fingerprint, is marked as incidental, or is refused."""

import json
import os
import shutil
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest

from czlm import recipe
from czlm.errors import InputError, Paused
from czlm.recipe import Recipe, schema
from czlm.recipe.overrides import CONFIGS
from czlm.stages import inputs
from czlm.stages.corpus import sources
from czlm.stages.embed import sources as pair_sources
from czlm.trees import flatten
from czlm.workflow import checks, runner
from czlm.workflow.states import state_of
from czlm.workflow.study import work_of
from czlm.workflow.wiring import REUSABLE, Run
from czlm_core.settings import leaf_types, section_of
from tests.commands import RECIPE
from tests.conftest import SMALL
from tests.pretrain.runs import stopping_after

SAMPLE = CONFIGS / "sample"
FIELDS = schema.fields(Recipe)
CANDIDATES = {
    bool: [True, False],
    int: [4, 512, 64],
    float: [0.25, 3],
    str: ["cp1250", "x", "accuracy", "frozen", "tfidf", "bert"],
}
OTHER_VALUES = {
    "eval.tasks.kind": "sts",
    "eval.tasks.files": {"train": "a.tsv", "test": "b.tsv"},
    "eval.tasks.published.scores": {"a": 2},
    "eval.tasks.published.keys": {"folds": 2},
    "model.keep_layers": 1,
    "pretrain.phases.weights": {"web": 2},
}
ENTRIES = {
    "corpus.sources.0": {"name": "web", "hub": "some/texts"},
    "embed.pairs.0": {"name": "pairs", "hub": "some/pairs"},
    "eval.tasks.0": {
        "name": "mine",
        "path": "task",
        "published": [{"source": "a", "protocol": "b", "scores": {"a": 1}, "name": "accuracy"}],
    },
    "pretrain.phases.0": {"start": 0.5},
}
"""One for each list of sections, so that their keys can be walked too."""


def shaping_keys():
    incidental = [key for key, field in FIELDS.items() if "incidental" in field.metadata]
    for key, field in FIELDS.items():
        if not section_of(field) and not f"{key}.".startswith(tuple(f"{each}." for each in incidental)):
            parts = key.split(".")
            sections = [FIELDS[".".join(parts[:end])] for end in range(1, len(parts) + 1)]
            lists = [section_of(each) and get_origin(each.annotation) is tuple for each in sections]
            yield ".".join(part + ".0" * bool(is_list) for part, is_list in zip(parts, lists, strict=True))


def values_for(key):
    if (plain := schema.key_of(key.split("."))) in OTHER_VALUES:
        yield OTHER_VALUES[plain]
    for kind in leaf_types(FIELDS[plain].annotation):
        for value in get_args(kind) if get_origin(kind) is Literal else CANDIDATES.get(kind, ()):
            yield from (value, [value], *([value] * count for count in (2, 3, 6)))


def text(value):
    return value if isinstance(value, str) else json.dumps(value)


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """A recipe with every section, a run of it, and for each key another value. None if it allows none."""
    folder, tree = tmp_path_factory.mktemp("walk"), {"model": {"size": "tiny"}}
    for key, entry in ENTRIES.items():
        section, name, _ = key.split(".")
        tree[section] = {name: [entry]}
    (path := folder / "all.yaml").write_text(json.dumps(tree))
    recipe.store(base := recipe.load(path), folder / "lender")
    (folder / "start").mkdir()
    config = {"vocab_size": 300, "num_hidden_layers": 3, "hidden_size": 128, "num_attention_heads": 2}
    (folder / "start/config.json").write_text(json.dumps({"model_type": "bert", **config}))

    def other(key):
        for value in values_for(key):
            try:
                Recipe.model_validate(with_value(tree, key.split("."), value))
            except ValueError:
                continue
            if value != flatten(base.as_tree()).get(key):
                return value
        return None

    return path, {key: other(key) for key in shaping_keys()}


def with_value(tree, parts, value):
    if not parts:
        return value
    if parts[0] == "0":
        return [with_value(tree[0], parts[1:], value)]
    return tree | {parts[0]: with_value(tree.get(parts[0], {}), parts[1:], value)}


def built(run):
    """The settings in the fingerprints of the stages that it builds itself."""
    return {name: stage.shape() for name, stage in run.stages.items() if run.owner_of(name) is run}


@pytest.fixture
def stored(walk, monkeypatch):
    """The recipes of run folders, kept in memory. Reading YAML would take most of a walk's time."""
    lender = walk[0].with_name("lender")
    recipes = {lender: recipe.load_stored(lender)}
    monkeypatch.setattr(recipe, "load_stored", recipes.__getitem__)
    return recipes


SITUATIONS = {
    "alone": "",
    **{f"{stage}.from": f"{stage}.from=FOLDER/lender" for stage in REUSABLE},
    "existing tokenizer": "tokenizer.existing=some/tokenizer",
    "trimmed": "model.init_from=FOLDER/start tokenizer.trim=400",
    "no steps": "model.init_from=FOLDER/start pretrain.steps=0 embed=null",
}


@pytest.mark.slow
@pytest.mark.parametrize("situation", SITUATIONS)
def test_every_key_changes_a_fingerprint_or_is_incidental_or_is_refused(walk, stored, tmp_path, situation):
    path, others = walk
    fixed = SITUATIONS[situation].replace("FOLDER", str(path.parent)).split()

    def checked(*overrides):
        checks.check_recipe(run := Run(tmp_path, recipe.load(path, [*fixed, *overrides])))
        return run

    before, idle = checked(), []
    values = flatten(before.recipe.as_tree())
    for key, value in others.items():
        try:
            if value not in (None, values.get(key)) and built(checked(f"{key}={text(value)}")) == built(
                before
            ):
                idle.append(key)
        except InputError:
            assert situation != "alone" or key == "eval.augment", key
    assert not idle
    # These are valid only beside another key. Any new key needs a value that the walk can try.
    assert {key for key, value in others.items() if value is None} == {
        *("tokenizer.trim", "model.keep_layers", "embed.token_weight")
    }


@pytest.mark.slow
@pytest.mark.parametrize("situation", ["alone", "no steps"])
def test_every_swept_key_gives_runs_that_differ_or_is_refused(walk, stored, tmp_path, situation):
    path, others = walk
    fixed = SITUATIONS[situation].replace("FOLDER", str(path.parent)).split()
    values, idle = flatten(recipe.load(path, fixed).as_tree()), []
    for key, value in others.items():
        if value in (None, values.get(key)) or key not in values:
            continue
        try:
            work = work_of(str(path), [*fixed, f"sweep={json.dumps({key: [values[key], value]})}"], tmp_path)
            for run in work.runs:
                stored[run.folder] = run.recipe
            checks.check_recipe(run)
        except InputError:
            assert situation != "alone" or key == "eval.augment", key
        else:
            first, second = map(built, work.runs)
            idle += [key] * all(shape == first.get(name) for name, shape in second.items())
    assert not idle


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (f"corpus.sources=[{{name: sample, path: {SAMPLE}/texts}}, {SAMPLE}/reviews.txt]", "sample, reviews"),
        (f"corpus.sources.0.path={SAMPLE}/reviews.txt", "The choice of sample has no effect"),
        ("tokenizer.vocab_size=900", r"vocab_size=900 has no effect.* which has 1024"),
    ],
)
def test_what_borrowed_tokens_would_ignore_is_refused_by_name(demo_tokens, tmp_path, overrides, message):
    def run(*more):
        return Run(tmp_path, recipe.load(RECIPE, [f"tokens.from={demo_tokens}", *more], tmp_path))

    recipe.store(run().recipe, tmp_path)
    with pytest.raises(InputError, match=message):
        checks.check(run(overrides))
    checks.check(run("corpus.sources=[]"))
    recipe.store(run(overrides).recipe, tmp_path)  # As an earlier release would have.
    checks.check(run(overrides))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["corpus.sources.0.weight=2"], r"weight=2\.0 has no effect"),
        (["sweep.pretrain.precision=[fp32,bf16]"], r"sweep\.pretrain\.precision has no effect"),
    ],
)
def test_an_incidental_key_cannot_alter_a_borrowed_training(walk, tmp_path, overrides, message):
    path, _ = walk
    with pytest.raises(InputError, match=message):
        work = work_of(str(path), [f"pretrain.from={path.parent}/lender", *overrides], tmp_path)
        checks.check_recipe(work.runs[0])


def test_from_overrides_the_corpus_of_a_shipped_recipe(demo_tokens, tmp_path):
    checks.check_recipe(Run(tmp_path, recipe.load("demo", [f"tokens.from={demo_tokens}"])))
    with pytest.raises(InputError, match="vocab_size=900 has no effect"):
        checks.check_recipe(
            Run(tmp_path, recipe.load("demo", [f"tokens.from={demo_tokens}", "tokenizer.vocab_size=900"]))
        )


def test_a_study_may_have_a_baseline_in_which_its_other_keys_are_idle(walk, tmp_path):
    path, _ = walk
    sweep = "sweep={pretrain.steps: [0, 10], pretrain.mask_rate: [0.1, 0.2]}"
    for run in work_of(str(path), [f"model.init_from={path.parent}/start", sweep], tmp_path).runs:
        checks.check_recipe(run)
        recipe.store(run.recipe, run.folder)


@pytest.fixture
def all_large(monkeypatch, tmp_path):
    """Every input is large, and its samples miss everything but the first bytes."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for module in inputs, sources, pair_sources:
        monkeypatch.setattr(module, "READ_WHOLE_BYTES", 0)
    monkeypatch.setattr(sources, "PROBE_BYTES", 0)
    monkeypatch.setattr(pair_sources, "sampled_digest", lambda *_, **__: "same")


def edit(path: Path):
    """Keeps its size and its time."""
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b" a ", b" i ", 1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_an_edit_of_a_large_source_makes_the_corpus_stale_and_a_copy_does_not(all_large, tmp_path):
    def run(name):
        keys = [f"corpus.sources.0.path={tmp_path / name}", "corpus.workers=1", "eval.tasks=[]"]
        return Run(tmp_path / "run", recipe.load(RECIPE, keys))

    for name in "first", "copy":
        shutil.copytree(SAMPLE / "texts", tmp_path / name, copy_function=shutil.copy)
    runner.run_locally(run("first"), "corpus")
    before = state_of(run("copy"), "corpus")
    assert before.kind == "done"

    edit(tmp_path / "copy/01-vltava.txt")
    assert state_of(run("copy"), "corpus").reason == "the files of sample changed"
    runner.run_locally(run("copy"), "corpus")
    after = state_of(run("copy"), "corpus")
    assert after.kind == "done" and after.manifest.digest != before.manifest.digest


@pytest.mark.slow
def test_training_does_not_go_on_after_an_edit_of_large_pairs(demo_tokens, all_large, tmp_path):
    pairs = shutil.copy(SAMPLE / "weather.csv", tmp_path)
    embed = f"embed={{pairs: [{{path: {pairs}, columns: {{text: 1, text2: 2}}}}], steps: 4, batch_size: 4}}"
    run = Run(
        tmp_path / "run",
        recipe.load(RECIPE, [f"tokens.from={demo_tokens}", *SMALL.split(), embed, "embed.max_length=32"]),
    )
    runner.run_locally(run, "pretrain")
    with stopping_after(2), pytest.raises(Paused):
        runner.run_locally(run, "embed")
    edit(Path(pairs))
    with pytest.raises(InputError, match="the files of the pairs weather changed"):
        runner.run_locally(run, "embed")
