"""Sweeps: which runs there are, what they share, and the table that they end in."""

import csv
import json
import math
import statistics

import pytest

from czlm import recipe
from czlm.cluster import sizing, submit
from czlm.errors import Failure, InputError
from czlm.recipe.overrides import CONFIGS
from czlm.report.runs import RunRecords, paper_table, read_runs
from czlm.stages.manifest import Fingerprint, Manifest
from czlm.workflow import checks
from czlm.workflow.states import State
from czlm.workflow.study import work_of
from czlm_eval import paper
from tests.commands import RECIPE, czlm_here
from tests.conftest import SMALL

TASK = (
    f"eval.tasks=[{CONFIGS}/sample/sentiment.tsv]",
    "eval.epochs=1",
    "eval.min_steps=0",
    "eval.batch_size=64",
)
QUICK = *SMALL.split(), *TASK, "eval.baselines=[majority]", "corpus.workers=1"


def builders(folder, *overrides):
    """For each run, the number of the run that builds each of its stages."""
    work = work_of(RECIPE, overrides, folder)
    work.open("release", fetch=False)
    for run in work.runs:
        recipe.store(run.recipe, run.folder)
    folders = [run.folder for run in work.runs]
    return [
        "".join(str(folders.index(run.owner_of(name).folder)) for name in run.stages) for run in work.runs
    ]


@pytest.mark.parametrize(
    ("sweep", "second"),
    [
        ("seed=[1,2]", "000111"),
        ("corpus.sources.0.weight=[1,2]", "000111"),
        ("tokenizer.vocab_size=[700,800]", "011111"),
        ("corpus.heldout_share=[0.1,0.2]", "111111"),
        ("pretrain.precision=[fp32,bf16]", "000111"),
        ("pretrain.engine=[ddp,deepspeed]", "000111"),
        ("eval.batch_size=[8,16]", "000011"),
        ("embed.steps=[5,9]", "0000111"),
        ("release.license=[mit,apache-2.0]", "000011"),
    ],
)
def test_a_stage_is_shared_only_where_its_result_would_be_the_same(tmp_path, sweep, second):
    key, _, values = sweep.partition("=")
    assert builders(tmp_path, f"sweep={{{key}: {values}}}") == ["0" * len(second), second]


@pytest.mark.slow
def test_a_run_that_diverges_stops_no_other_and_a_lowered_rate_shows_in_the_table(tmp_path):
    sweep = "sweep={pretrain.learning_rate: [1e30, 1e-3], eval.layer_decay: [0.8, 1]}"
    command = "run", RECIPE, "--out", tmp_path, "--until=eval", *QUICK, sweep

    def titles():
        return (tmp_path / "table.csv").read_text(encoding="utf-8-sig")

    with pytest.raises(Failure, match=r"^\S+learning_rate-1e\+30: Training diverged at step 2:"):
        czlm_here(*command, "pretrain.on_divergence=stop")
    scores = {row["model"]: row["sentiment"] for row in csv.DictReader(titles().splitlines())}
    assert [title for title, score in scores.items() if not score] == [
        f"learning_rate 1e+30, layer_decay {decay} (failed: pretrain diverged at step 2)"
        for decay in (0.8, 1)
    ]
    assert scores["learning_rate 0.001, layer_decay 1"] and "failed" in (tmp_path / "table.tex").read_text()

    finished = {file: file.stat().st_mtime_ns for file in tmp_path.glob("*0.001/*/manifest.json")}
    with pytest.raises(InputError, match=f"To restart one alone, use --out {tmp_path}/RUN"):
        czlm_here(*command, "--restart=pretrain")
    with pytest.raises(InputError, match=r"would delete the corpus that .*0\.001 was trained on"):
        czlm_here(*command, "--out", tmp_path / "layer_decay-0.8_learning_rate-1e+30", "--restart=corpus")
    czlm_here(*command, "--out", tmp_path / "layer_decay-0.8_learning_rate-1e+30", "--restart=pretrain")
    assert "failed" not in titles() and "layer_decay 1 (eval not finished)" in titles()

    czlm_here(*command)
    assert finished and {file: file.stat().st_mtime_ns for file in finished} == finished
    rows = [row for row in titles().splitlines() if "learning_rate" in row]
    assert {("e+30" in row, "pretrain diverged; rate lowered to" in row) for row in rows} == {(1, 1), (0, 0)}


def test_a_study_needs_no_sources_for_tokens_that_another_run_has_built(tmp_path, demo_tokens):
    overrides = ["sweep.seed=[1,2]", f"tokens.from={demo_tokens}", "corpus.sources=[]"]
    work_of(RECIPE, overrides, tmp_path).open("release", fetch=False)
    assert (tmp_path / "study.json").exists()


def test_other_files_with_the_same_settings_are_another_corpus(tmp_path):
    texts = sorted((CONFIGS / "sample/texts").iterdir())
    sweep = f"sweep={{corpus.sources.0.path: [{texts[0]}, {texts[1]}]}}"
    assert builders(tmp_path, sweep) == ["000000", "111111"]


def test_a_value_added_in_front_takes_from_the_run_that_was_first(tmp_path):
    builders(tmp_path, "sweep.seed=[2,3]")
    runs = work_of(RECIPE, ["sweep.seed=[1,2,3]"], tmp_path).runs
    assert {run.folder_of("tokens") for run in runs} == {tmp_path / "seed-2/tokens"}
    assert runs[0].folder.name == "seed-2"


def test_a_run_that_left_the_sweep_before_it_built_anything_lends_nothing(tmp_path):
    builders(tmp_path, "sweep.seed=[1,2,3]")
    assert builders(tmp_path, "sweep.seed=[2,3]") == ["000000", "000111"]


def test_a_dry_run_can_drop_the_run_that_was_to_build_the_shared_stages(tmp_path):
    for seeds in "[1,2]", "[2,3]":
        czlm_here(
            "submit", RECIPE, "--out", tmp_path, "--cluster=generic", "--dry-run", f"sweep.seed={seeds}"
        )
    assert (tmp_path / "seed-2/jobs/002/tokenizer.sbatch").exists()
    assert "for seed-2" in czlm_here("status", tmp_path)


def test_scores_are_queued_again_while_another_run_extends_their_training(tmp_path, monkeypatch):
    builders(tmp_path, sweep := "sweep.eval.batch_size=[8,16]")
    run = work_of(RECIPE, [sweep], tmp_path).runs[1]
    monkeypatch.setattr(checks, "check", lambda run, *_, **__: dict.fromkeys(run.stages, State("done")))
    assert submit._unfinished(run, "release", None, awaited=[]) == []
    assert submit._unfinished(run, "release", None, awaited=["pretrain"]) == ["eval", "release"]


def test_two_studies_of_the_same_values_keep_their_own_rows(tmp_path):
    for name, steps in ("short", 10), ("long", 20):
        builders(tmp_path / name, "sweep={seed: [1, 2], eval.batch_size: [8]}", f"pretrain.steps={steps}")
    titles = [run.title for run in read_runs([tmp_path / "short", tmp_path / "long"])]
    assert titles == ["short, batch_size 8"] * 2 + ["long, batch_size 8"] * 2


def test_runs_on_other_borrowed_tokens_are_not_seeds_of_one_setting(tmp_path):
    runs = {
        "small": ["tokenizer.vocab_size=700"],
        "large": ["tokenizer.vocab_size=800"],
        "a": [f"tokens.from={tmp_path}/small"],
        "b": [f"tokens.from={tmp_path}/small", "seed=7"],
        "c": [f"tokens.from={tmp_path}/large"],
    }
    for name, overrides in runs.items():
        recipe.store(recipe.load(RECIPE, overrides), tmp_path / name)
    small, large, a, b, c = (run.setting for run in read_runs([tmp_path / name for name in runs]))
    assert small == a == b != c == large


def test_a_seed_that_changes_nothing_adds_no_run_to_its_row(tmp_path, monkeypatch):
    def records(name, model):
        basis = Fingerprint(settings={}, inputs={}, upstream={"pretrain": model})
        states = {"eval": State("done", manifest=Manifest.model_construct(fingerprint=basis))}
        return RunRecords(name, "row", "", tmp_path / name, results=name, states=states)

    monkeypatch.setattr(paper, "table_of", lambda entries, _: [entry.results for entry in entries])
    assert paper_table([records("a", "x"), records("b", "x"), records("c", "y")]) == ["a", "c"]


def test_jobs_are_sized_after_the_sources_are_purged(tmp_path):
    def effort(*overrides):
        (run,) = work_of(RECIPE, overrides, tmp_path / "run").runs
        return run.effort_of("eval")

    purged = effort(f"corpus.sources.0.path={tmp_path}/gone")
    assert purged == effort()
    assert 0 < purged.cpu_seconds < sizing.SMALL_SECONDS and 0 < purged.flops < math.inf


def test_values_that_look_alike_get_folders_of_their_own(tmp_path):
    runs = work_of(RECIPE, ['sweep.eval.note=[A, a, "a/..", "a b", "a-b", ž]'], tmp_path).runs
    assert len({run.folder.name.casefold() for run in runs}) == 6
    assert {run.folder.parent for run in runs} == {tmp_path}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["sweep.seed=1"], r"sweep\.seed: give each key a list"),
        (["sweep=[1]"], "give each key a list"),
        (["sweep.seed=[1,1]"], "more than once"),
        (["sweep.pretrain.step=[1,2]"], r"Did you mean pretrain\.steps"),
        (["sweep.seed=[1,2]", "seed=3"], "seed is swept"),
        (["sweep.seed=[1,-2]"], "seed: -2"),
        (["sweep.pretrain.batch_tokens=[1024,7]"], "batch_tokens"),
        ([f"sweep.{key}={list(range(1, 41))}" for key in ("seed", "pretrain.steps")], "1,600 combinations"),
    ],
)
def test_a_wrong_sweep_is_refused_before_its_first_run(tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        work_of(RECIPE, overrides, tmp_path / "study").open("release", fetch=False)
    assert not list(tmp_path.iterdir())


def test_a_study_and_a_run_do_not_share_a_folder_and_a_user_s_table_stays(tmp_path, demo_tokens):
    with pytest.raises(InputError, match="single run"):
        work_of(RECIPE, ["sweep.seed=[1,2]"], demo_tokens)
    (tmp_path / "table.csv").write_text("mine")
    with pytest.raises(InputError, match=r"did not write .*table\.csv"):
        builders(tmp_path, "sweep.seed=[1,2]")
    builders(tmp_path / "study", "sweep.seed=[1,2]")
    with pytest.raises(InputError, match="holds a study"):
        work_of(RECIPE, [], tmp_path / "study")


@pytest.mark.slow
def test_a_study_pools_its_seeds_grows_by_what_is_new_and_can_be_moved(tmp_path):
    def run(folder, seeds):
        sweep = f"sweep={{seed: {seeds}, eval.batch_size: [32, 64]}}"
        quick = [each for each in QUICK if not each.startswith("eval.batch_size")]
        return czlm_here("run", RECIPE, "--out", folder, "--until=eval", *quick, sweep)

    run(tmp_path / "a", [1])
    study = (tmp_path / "a").rename(tmp_path / "b")
    before = {file: file.stat().st_mtime_ns for file in study.glob("*/*/manifest.json")}
    assert "table.tex" in run(study, [1, 2])
    assert {file: file.stat().st_mtime_ns for file in before} == before
    built = [file.parent.name for file in study.glob("*/*/manifest.json")]
    assert [built.count(stage) for stage in ("corpus", "tokens", "pretrain", "eval")] == [1, 1, 2, 4]

    first, _, baseline = csv.DictReader((study / "table.csv").read_text("utf-8-sig").splitlines())
    results = [json.loads(file.read_bytes()) for file in study.glob("batch_size-32_*/eval/results.json")]
    means = [each["tasks"][0]["scores"][0]["mean"] for each in results]
    assert (first["model"], first["runs"], baseline["runs"]) == ("batch_size 32", "2", "1")
    assert float(first["sentiment"]) == pytest.approx(statistics.mean(means), abs=1e-3)
    assert float(first["sentiment std"]) == pytest.approx(statistics.stdev(means), abs=1e-3)
    assert czlm_here("status", study).count("release") == 4
    assert "batch_size 64" in (study / "report.html").read_text()


def test_a_borrowed_training_must_have_the_recipe_s_settings(tmp_path, demo_run):
    (run,) = work_of(RECIPE, [f"pretrain.from={demo_run}", "pretrain.steps=3"], tmp_path).runs
    with pytest.raises(InputError, match="other `pretrain` settings"):
        checks.check_recipe(run)


def test_the_report_of_evaluated_checkpoints_has_a_curve_and_a_table(tmp_path, demo_run):
    checkpoints = sorted((demo_run / "pretrain/checkpoints").glob("step-*"))[-2:]
    task = (
        f"--task=mine={CONFIGS}/sample/sentiment.tsv",
        "seeds=[1]",
        "rates=[1e-3]",
        "epochs=1",
        "min_steps=0",
    )
    czlm_here("eval", *checkpoints, *task, "baselines=[]", "--out", tmp_path)
    czlm_here("report", tmp_path)
    assert 'aria-label="mine, macro-F1"' in (tmp_path / "report.html").read_text()

    czlm_here("report", tmp_path, "--table", table := tmp_path / "paper.md")
    assert all(f"| {checkpoint.name} |" in table.read_text() for checkpoint in checkpoints)
    table.write_text(table.read_text() + "My notes")
    with pytest.raises(InputError, match="holds something else"):
        czlm_here("report", tmp_path, "--table", table)
