"""A run keeps the defaults that it started with, and the user's own changes still count."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from czlm import migrate, recipe
from czlm.cluster import profile
from czlm.recipe import overrides, tasks
from czlm.stages.corpus.settings import Source
from czlm.stages.manifest import Manifest
from czlm.stages.pretrain.settings import PretrainSettings
from czlm.trees import merge

FORMAT_2 = Path(migrate.__file__).with_name("defaults-of-format-2.yaml")


@pytest.fixture
def configs(tmp_path, monkeypatch):
    """Shipped files that are those of format 2, until a test changes them."""
    folder = shutil.copytree(overrides.CONFIGS, tmp_path / "configs")
    for name, tree in recipe.read_yaml(FORMAT_2)[0]["shipped"].items():
        (folder / name).write_text(yaml.safe_dump(tree).replace("kind: sentiment", "kind: classification"))
    for module in recipe, overrides, tasks:
        monkeypatch.setattr(module, "CONFIGS", folder)
    return folder


@pytest.fixture(params=["recorded", "unrecorded"])
def start(request, tmp_path, configs):
    """Stores a run's recipe: as today, or without what was written, as format 2 did."""

    def stored(*arguments):
        recipe.store(started := recipe.load(*arguments), tmp_path)
        if request.param == "unrecorded":
            tree = yaml.safe_load((tmp_path / "recipe.yaml").read_text("utf-8"))
            del tree["written"], tree["pretrain"]["optimizer"]
            del tree["model"]["initialisation"], tree["model"]["classifier_pooling"]
            then = recipe.read_yaml(FORMAT_2)[0]["presets"]["electra"][started.model.size]
            tree["pretrain"]["weight_decay"] = 0.01
            tree = merge(merge(tree, then), {"pretrain": started._written.keys.get("pretrain", {})})
            (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(tree | {"format": 2}))
        return recipe.load_stored(tmp_path)

    return stored


@pytest.fixture
def upgrade(configs):
    """Changes class defaults, a preset, a shipped recipe and a shipped task, and ships another task."""

    def rebuild():
        for model in Source, recipe.CorpusSettings, PretrainSettings, recipe.Recipe:
            model.model_rebuild(force=True)

    def change():
        patch.setattr(PretrainSettings.model_fields["weight_decay"], "default", 0.5)
        patch.setattr(Source.model_fields["filters"], "default", "web")
        rebuild()
        suited_to = recipe.suited_to
        patch.setattr(recipe, "suited_to", lambda *given: suited_to(*given) | {"mask_rate": 0.4})
        (configs / "demo.yaml").write_text("pretrain: {steps: 7}\ncorpus: {sources: [other]}")
        (configs / "tasks/cna.yaml").write_text("kind: sts\npath: elsewhere.tsv")
        (configs / "tasks/mine.yaml").write_text("folds: 3")

    with pytest.MonkeyPatch.context() as patch:
        yield change
    rebuild()


def test_the_same_command_gives_the_same_recipe_after_an_upgrade(start, upgrade, tmp_path):
    command = "demo", ["eval.tasks=[cna, mine.tsv]", "seed=5"]
    started = start(*command)
    upgrade()

    fresh = recipe.load(*command)
    assert (fresh.pretrain.steps, fresh.pretrain.weight_decay, fresh.pretrain.mask_rate) == (7, 0.5, 0.4)
    assert (fresh.corpus.sources[0].filters, fresh.eval.tasks[1].folds) == ("web", 3)
    for _ in range(2):
        recipe.store(again := recipe.load(*command, tmp_path), tmp_path)
        assert again.as_tree() == started.as_tree()


def test_added_and_removed_overrides_count_after_an_upgrade(start, upgrade, tmp_path):
    started = start(
        "demo", ["pretrain.steps=20", "pretrain.learning_rate=0.02", "release.license=mit", "eval.tasks=[]"]
    )
    upgrade()

    again = recipe.load("demo", ["pretrain.weight_decay=0.5", "model.layers=5"], tmp_path)
    pretrain = again.pretrain
    assert (pretrain.steps, pretrain.learning_rate, again.release.license) == (150, None, None)
    assert [task.name for task in again.eval.tasks] == ["sentiment", "similarity"]
    assert (pretrain.weight_decay, pretrain.generator.layers) == (0.5, 5)
    assert pretrain.mask_rate == started.pretrain.mask_rate != 0.4


def test_an_inserted_source_gets_today_s_defaults_and_the_others_keep_theirs(start, upgrade, tmp_path):
    own = tmp_path / "own.yaml"
    own.write_text("corpus: {sources: [{path: a, weight: 3}]}")
    start(own)
    upgrade()
    own.write_text("corpus: {sources: [b, a]}")

    sources = recipe.load(own, run=tmp_path).corpus.sources
    assert [(each.name, each.filters, each.weight) for each in sources] == [
        ("b", "web", 1),
        ("a", "prose", 1),
    ]


def test_the_engine_that_a_profile_chose_is_not_kept_as_a_default(tmp_path):
    recipe.store(profile.load("local", ["cluster.engine=deepspeed"]).adapt(recipe.load("demo")), tmp_path)
    assert recipe.load_stored(tmp_path).pretrain.engine == "deepspeed"
    assert recipe.load("demo", run=tmp_path).pretrain.engine == "auto"


def test_a_key_that_format_1_lacks_is_not_taken_for_an_override(tmp_path):
    tree = recipe.load("demo").as_tree() | {"format": 1}
    del tree["pretrain"]["exchange_precision"]
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(tree))
    assert recipe.load("demo", run=tmp_path).pretrain.exchange_precision == "fp32"


def test_an_old_manifest_of_no_pretraining_gains_no_training_keys(tmp_path):
    fingerprint = {"settings": {"pretrain": {"steps": 0}}, "inputs": {}, "upstream": {}}
    rest = {"stage": "pretrain", "digest": "", "versions": {}, "seconds": {}, "finished": ""}
    (tmp_path / "manifest.json").write_text(json.dumps({"format": 2, "fingerprint": fingerprint} | rest))
    assert Manifest.of(tmp_path).fingerprint.model_dump() == fingerprint


def test_a_stored_recipe_can_be_given_as_a_recipe(tmp_path):
    recipe.store(started := recipe.load("demo", ["seed=5"]), tmp_path)
    assert recipe.load(tmp_path / "recipe.yaml").as_tree() == started.as_tree()


@pytest.mark.parametrize(
    ("override", "own"),
    [
        ("tokens.workers=8", True),
        ("tokenizer.compare=[other/model]", True),
        ("tokenizer.vocab_size=500", False),
        ("tokenizer.kind=bpe", False),
        ("tokenizer.existing=null", False),
        ("tokens.from=elsewhere", False),
    ],
)
def test_a_starting_model_keeps_its_tokenizer_unless_a_key_asks_for_another(
    demo_run, tmp_path, override, own
):
    (tmp_path / "own.yaml").write_text(f"model: {{init_from: {demo_run}/pretrain/model}}")
    loaded = recipe.load(tmp_path / "own.yaml", [override])
    assert loaded.tokenizer.existing == (loaded.model.init_from if own else None)


def test_a_run_that_trained_a_tokenizer_unasked_keeps_it(start, demo_run, tmp_path):
    (own := tmp_path / "own.yaml").write_text(f"model: {{init_from: {demo_run}/pretrain/model}}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recipe, "ASK_FOR_A_TOKENIZER", ["tokens.workers"])
        start(own, ["tokens.workers=8"])
    assert recipe.load(own, ["tokens.workers=8"], tmp_path).tokenizer.existing is None
