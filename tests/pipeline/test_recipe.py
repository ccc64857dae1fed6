import json
from pathlib import Path

import pytest

from czlm import recipe
from czlm.errors import InputError
from czlm.recipe.overrides import CONFIGS
from czlm.stages.pretrain.advice import Allocation
from czlm.workflow import checks
from czlm.workflow.forecast import forecast
from czlm.workflow.wiring import dry_run
from tests.commands import RECIPE, czlm_here

PUBLIC = sorted(
    {path.stem for path in CONFIGS.glob("*.yaml") if "sampler" not in path.stem}
    - {"demo", "laptop", "adapt", "mmbert", "pilot"}
)


def written(folder, text, name="recipe.yaml"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


@pytest.mark.parametrize("name", PUBLIC)
def test_a_shipped_recipe_passes_its_checks_before_anything_is_downloaded(name, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    found = forecast(dry_run(recipe.load(name)))
    assert found.stages[0].state == "to download and build" and found.tokens > 1e9


@pytest.mark.slow
def test_the_sampler_passes_its_checks_and_names_all_of_the_data(czlm_data):
    sampler = recipe.load("sampler")
    assert forecast(dry_run(sampler)).flops == pytest.approx(sampler.pretrain.flops, rel=0.001)
    assert {source.path for source in sampler.corpus.sources} == set(czlm_data.glob("pretrain/*.jsonl.zst"))


def test_a_later_budget_replaces_an_inherited_one_of_another_kind(tmp_path):
    def budgets(*arguments):
        pretrain = recipe.load(*arguments).pretrain
        return pretrain.tokens, pretrain.flops

    assert budgets("laptop", ["pretrain.steps=60"]) == (None, None)
    assert budgets("laptop", ["pretrain.tokens=null"]) == (None, 9.1e12)
    assert budgets(written(tmp_path, "extends: laptop\npretrain: {tokens: 1e6}")) == (1e6, None)


def test_sources_alone_make_a_recipe(tmp_path):
    loaded = recipe.load(written(tmp_path, "corpus: {sources: [texty]}"))
    assert (loaded.corpus.sources[0].name, loaded.corpus.sources[0].path) == ("texty", tmp_path / "texty")
    assert (loaded.model.architecture, loaded.pretrain.objective) == ("electra", "rtd")


def test_a_bare_task_is_a_shipped_one_or_a_file(tmp_path):
    shipped, own = recipe.load(written(tmp_path, "eval: {tasks: [cna, Mé recenze.xlsx]}")).eval.tasks
    assert (shipped.kind, own.name, own.path) == ("sts", "Mé_recenze", tmp_path / "Mé recenze.xlsx")


def test_maps_merge_lists_replace_and_the_command_line_wins(tmp_path):
    written(tmp_path / "base", "extends: demo\npretrain: {steps: 7, seq_len: 32}\ncorpus: {sources: [a, b]}")
    child = written(tmp_path, "extends: base/recipe.yaml\npretrain: {steps: 9}\neval: {seeds: [4]}")
    loaded = recipe.load(child, ["pretrain.learning_rate=3e-4", "corpus.sources.1.weight=2", "eval.note=007"])
    assert (loaded.pretrain.steps, loaded.pretrain.seq_len, loaded.pretrain.batch_tokens) == (9, 32, 1024)
    assert (loaded.pretrain.learning_rate, loaded.eval.seeds, loaded.eval.note) == (3e-4, (4,), "007")
    assert [(source.path, source.weight) for source in loaded.corpus.sources] == [
        (tmp_path / "base/a", 1),
        (tmp_path / "base/b", 2),
    ]


def test_a_deleted_checkpoint_keeps_the_path_by_which_its_export_is_found(tmp_path):
    (tmp_path / "old/checkpoints").mkdir(parents=True)
    mine, asked = written(tmp_path, "model: {init_from: old/checkpoints/step-00000010}"), []
    with pytest.raises(InputError):
        recipe.load(mine, resolve=lambda name: asked.append(name) or name)
    assert asked == [f"{tmp_path}/old/checkpoints/step-00000010"]


def test_a_path_on_the_command_line_starts_at_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEXTS", "/data")
    sources = recipe.load(RECIPE, ["corpus.sources=[mé texty, $TEXTS/news]"]).corpus.sources
    assert [source.path for source in sources] == [tmp_path / "mé texty", Path("/data/news")]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("model.architecture=bert model.size=base", ("mlm", 0.15, 0)),
        ("model.size=large", ("rtd", 0.25, 0)),
        ("model.architecture=modernbert model.size=base", ("mlm", 0.3, 0.25)),
        ("model.architecture=modernbert pretrain.objective=rtd", ("rtd", 0.3, 0)),
    ],
)
def test_training_defaults_follow_the_model(overrides, expected):
    found = recipe.load(RECIPE, overrides.split()).pretrain
    assert (found.objective, found.mask_rate, found.causal_share) == expected


def test_a_stored_recipe_comes_back_whole_and_one_from_a_newer_czlm_is_refused(tmp_path):
    loaded = recipe.load("czert-a", ["eval.note=$HOME: ž"])
    recipe.store(loaded, tmp_path)
    assert recipe.load_stored(tmp_path) == loaded
    stored = tmp_path / "recipe.yaml"
    stored.write_text(stored.read_text().replace(f"format: {recipe.FORMAT}", "format: 99", 1))
    with pytest.raises(InputError, match="newer czlm"):
        recipe.load_stored(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "seed: 1\npretrain:\n  stesp: 5",
            r"recipe.yaml:3: pretrain.stesp: .* Did you mean pretrain.steps\?",
        ),
        ("steps: 5", r"recipe.yaml:1: steps: .* Did you mean pretrain.steps\?"),
        ("pretrain:\n  steps: many", r"recipe.yaml:2: pretrain.steps: 'many' will not do"),
        ("model: {size: huge}", r"model.size: 'huge' will not do.*'tiny'"),
        ("model: {width: 100, heads: 3}", r"not a multiple of heads 3"),
        ("seed: 1\nseed: 2", r"recipe.yaml:2: seed is set twice"),
        ("pretrain:\n  steps: [1", r"recipe.yaml:2: not valid YAML"),
        ("extends: recipe.yaml", r"`extends` leads back"),
        ("extends: dmeo", r"dmeo: no such file.*demo"),
        ("corpus: {sources: [$NOT_SET_ANYWHERE/a]}", r"\$NOT_SET_ANYWHERE is not set"),
        ("- a", r"holds no settings"),
    ],
)
def test_a_wrong_recipe_is_told_where_and_how(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        recipe.load(written(tmp_path, text))


def test_mmbert_is_continued_with_a_trimmed_vocabulary_and_no_causal_steps(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    sizes = {"vocab_size": 256_000, "num_hidden_layers": 22, "hidden_size": 768, "num_attention_heads": 12}
    config = {"model_type": "modernbert", "intermediate_size": 1152, "max_position_embeddings": 8192, **sizes}
    written(tmp_path / "look-alike", json.dumps(config), "config.json")
    run = dry_run(recipe.load("mmbert", [f"model.init_from={tmp_path / 'look-alike'}"]))
    checks.check_recipe(run)
    plan = run.pretraining.plan()
    assert run.pretraining.cost().parameters == pytest.approx(148e6, rel=0.01)
    assert (plan.causal_steps, plan.settings.optimizer, plan.longest_row(plan.steps)) == (0, "adamw", 8192)


def test_plan_prices_the_stages_and_advises_more_text_before_more_passes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    found = forecast(dry_run(recipe.load("modernbert-base")), allocation=Allocation(500, "A100", 8))
    stages = {stage.name: stage for stage in found.stages}
    assert stages["pretrain"].gpu_hours == found.advice.recipe_gpu_hours > 10
    assert stages["corpus"].core_hours > 10 and stages["release"].core_hours
    assert "new text is worth more" not in czlm_here("plan", "modernbert-base")
    assert "new text is worth more" in czlm_here(
        "plan", "modernbert-base", "corpus.sources.1.select.keep=0.1"
    )
