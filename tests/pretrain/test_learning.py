"""With the defaults a model learns, and a run that does not says so."""

import logging

import pytest
import torch
import transformers

from czlm import recipe
from czlm.recipe.overrides import CONFIGS
from czlm.stages.pretrain import health, plan
from czlm.training.records import read_metrics
from czlm.workflow import runner
from czlm.workflow.wiring import Run, dry_run
from tests.commands import RECIPE
from tests.marks import quick_and_slow
from tests.pretrain.runs import VARIANTS, interrupt, train

LEARNING = (
    "pretrain.steps=80 pretrain.batch_tokens=512 pretrain.heldout_tokens=2048 model.width=64 model.layers=1"
)


@pytest.fixture(scope="module")
def phrases(tmp_path_factory):
    """Tokens of real words in a few dozen fixed phrases, so that seconds are enough to learn the context."""
    folder = tmp_path_factory.mktemp("phrases")
    words = (CONFIGS / "sample/texts/01-vltava.txt").read_text().split()
    fixed = [" ".join(words[start : start + 4]) for start in range(0, 96, 4)]
    draws = torch.randint(len(fixed), (200, 30), generator=torch.Generator().manual_seed(0))
    (folder / "texts").mkdir()
    for number, drawn in enumerate(draws.tolist()):
        (folder / f"texts/{number}.txt").write_text(" ".join(fixed[each] for each in drawn))
    keys = [f"corpus.sources=[{{path: {folder}/texts, filters: none}}]", "corpus.workers=1", "eval.tasks=[]"]
    run = Run(folder / "run", recipe.load(RECIPE, keys))
    runner.run_locally(run, "tokens")
    return run.folder


def last_line(run):
    return list(read_metrics(train(run).folder / "pretrain"))[-1]


@pytest.mark.xdist_group("learning")
@pytest.mark.parametrize("variant", quick_and_slow(["bert", "modernbert", "electra", "llama"], "electra"))
def test_each_objective_ends_far_below_the_unigram_loss(new_run, phrases, variant):
    line = last_line(new_run(f"tokens.from={phrases} corpus.sources=[] {VARIANTS[variant]} {LEARNING}"))
    loss = line["heldout_causal_loss" if variant == "llama" else "heldout_mlm_loss"]
    gain = 0.5 if variant == "electra" else 1  # A generator is half as wide.
    assert loss < line["heldout_unigram_loss"] - gain
    assert variant != "electra" or line["heldout_rtd_auc"] > health.LEAST_AUC


@pytest.mark.parametrize("variant", ["bert", "albert-sop", "electra", "modernbert", "llama"])
def test_each_head_of_a_new_stock_model_looks_at_its_own_neighbour(new_run, variant):
    shape = "model.width=128 model.heads=4 model.embedding_width=64" if variant == "electra" else ""
    job = new_run(f"{VARIANTS[variant]} model.width=128 model.heads=4 {shape}").pretraining.job()
    torch.manual_seed(0)
    built = job.objective()
    built.model.set_attn_implementation("eager")
    ids = torch.randint(5, 1000, (8, 48), generator=torch.Generator().manual_seed(0))
    layers = built.model.base_model(input_ids=ids, output_attentions=True).attentions
    if variant == "llama":
        *layers, upper = layers
        assert upper[:, :, 24, :12].sum(dim=-1).mean() > 0.4  # Uniform attention gives 12 / 25.
    assert layers
    for layer in layers:
        by_offset = torch.stack([layer.diagonal(offset, 2, 3).mean(dim=(0, 2)) for offset in range(-24, 24)])
        offsets = by_offset.argmax(dim=0) - 24
        assert offsets.tolist() == ([-1, -2, -3, -4] if variant == "llama" else [-1, 1, -2, 2])
    assert built.model.config.initializer_range == transformers.BertConfig().initializer_range


def test_the_rate_falls_with_the_width_and_the_length_and_rises_with_the_batch(new_run):
    def rate(overrides=""):
        usual = "model.width=256 pretrain.steps=10000 pretrain.batch_tokens=4096"
        return new_run(f"{VARIANTS['modernbert']} {usual} {overrides}").pretraining.plan().peak_rate

    assert rate("model.width=1024") == pytest.approx(rate() / 2, rel=0.06)
    adamw = "pretrain.optimizer=adamw"
    assert rate(f"{adamw} model.width=512") == pytest.approx(rate(adamw) / 2, rel=0.06)
    assert rate("pretrain.steps=160000") == pytest.approx(rate() / 2, rel=0.06)
    assert rate("pretrain.batch_tokens=512") == pytest.approx(rate() / 2, rel=0.06)
    assert rate() < rate("pretrain.batch_tokens=65536") == rate("pretrain.batch_tokens=262144")
    assert rate("pretrain.batch_tokens=262144 pretrain.steps=40000") < rate("pretrain.batch_tokens=262144")
    assert rate("pretrain.learning_rate=0.5") == 0.5


def test_a_longer_run_keeps_the_rate_that_it_began_with(new_run):
    shape = "pretrain.batch_tokens=32 pretrain.steps"
    first = train(new_run(f"{shape}=8")).pretraining.plan().peak_rate
    assert new_run(f"{shape}=9000").pretraining.plan().peak_rate == first
    assert new_run(f"{shape}=9000", "other").pretraining.plan().peak_rate < first / 2


@pytest.mark.parametrize(
    ("overrides", "remedy"),
    [
        ("pretrain.learning_rate=1e-6", "Raise pretrain.learning_rate to about"),
        ("model.initialisation=stock", "Set model.initialisation=neighbours"),
    ],
)
def test_a_run_that_does_not_learn_says_so_early_and_names_the_key(new_run, monkeypatch, overrides, remedy):
    monkeypatch.setattr(plan, "FIRST_CHECK_STEPS", 3)
    monkeypatch.setattr(plan, "FIRST_CHECK_TOKENS", 0)
    run = new_run(f"{VARIANTS['bert']} pretrain.steps=5000 pretrain.warmup_steps=2 {overrides}")
    interrupt(run, 4)
    (warning,) = (
        line for line in (run.folder / "logs/run.log").read_text().splitlines() if "unigram e" in line
    )
    assert "At step 3" in warning and remedy in warning


def test_a_rate_that_is_far_off_is_doubted_before_the_run(new_run, caplog):
    with caplog.at_level(logging.WARNING):
        new_run("pretrain.learning_rate=0.3").pretraining.check()
    assert "leave it unset" in caplog.text


NEED_THE_HUB = {"adapt", "adapt-sampler", "mmbert"}


@pytest.mark.parametrize("name", sorted({path.stem for path in CONFIGS.glob("*.yaml")} - NEED_THE_HUB))
def test_no_shipped_recipe_has_a_doubtful_rate(name, monkeypatch):
    monkeypatch.setenv("CZLM_DATA", "data")
    assert health.doubtful_rate(dry_run(recipe.load(name)).pretraining.plan()) is None
