"""The manual's examples. `sh` and `python` blocks are run; czlm's commands in `bash` blocks are parsed."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import typer

from czlm import cli, recipe
from czlm.cluster import profile
from czlm.recipe import reference
from czlm_eval import Results
from tests.commands import czlm_here
from tests.conftest import built_once

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^ *```(\w+)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"[^\n]*<<'END'\n.*?\nEND|[^\n]+", re.DOTALL)


@pytest.fixture(scope="session")
def demo(shared_folder):
    return built_once(shared_folder / "shipped-demo", "run", "demo")


def blocks(page, *languages):
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [(language, textwrap.dedent(text)) for language, text in found if language in languages]


def commands(text):
    return COMMAND.findall(text.replace("\\\n", " "))


def pages_with(*languages):
    return [pytest.param(page, id=page.stem) for page in PAGES if blocks(page, *languages)]


@pytest.mark.slow
def test_the_demo_beats_its_baselines_and_warns_of_nothing(demo):
    (task,) = Results.read(demo / "eval/results.json").tasks
    pretrained, *baselines = task.scores
    assert pretrained.low > max(baseline.high for baseline in baselines)
    assert not task.flags and not any(score.flags for score in task.scores)
    assert " WARNING " not in (demo / "logs/run.log").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("page", pages_with("sh", "python"))
def test_the_offline_examples_run(page, demo, tmp_path, monkeypatch):
    shutil.copytree(demo, tmp_path / "runs/demo")
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    for language, text in blocks(page, "sh", "python"):
        if language == "python":
            exec(text, {})
            continue
        for command in commands(text):
            if command.startswith("czlm ") and not re.search("[|>]", command):
                czlm_here(*shlex.split(command, comments=True)[1:])
            else:
                subprocess.run(["bash", "-eo", "pipefail", "-c", command], check=True)


@pytest.mark.parametrize("page", pages_with("bash"))
def test_the_other_commands_have_real_flags_recipes_and_keys(page, monkeypatch):
    monkeypatch.setenv("CZLM_DATA", "/data")
    lines = [line for _, text in blocks(page, "bash") for line in commands(text)]
    for words in (shlex.split(line.partition(" > ")[0], comments=True) for line in lines):
        if "czlm" not in words or words[0] == "cd" or "--version" in words:
            continue
        command, arguments = typer.main.get_command(cli.app), words[words.index("czlm") + 1 :]
        while hasattr(command, "get_command"):
            command = command.get_command(None, arguments.pop(0))
            if command.name == "use":
                del arguments[0]  # The model comes before the verb.
        given = command.make_context("czlm", arguments).params
        if "recipe" in given and "." not in given["recipe"]:
            for_recipe, for_profile = profile.split_overrides(given["overrides"] or ())
            recipe.load(given["recipe"], [key for key in for_recipe if "init_from" not in key])
            profile.load("generic", for_profile)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_recipe_reference_is_current():
    assert (ROOT / "docs/recipes.md").read_text(encoding="utf-8") == reference.page(), "run `make docs`"


@pytest.mark.slow
def test_an_allocation_can_be_spent_as_its_page_says(tmp_path, monkeypatch):
    """Here, with a thousandth of the steps, on a tiny model and the sample's texts."""
    monkeypatch.chdir(tmp_path)
    sample = ROOT / "configs/sample"
    web = {"name": "fineweb-2", "path": f"{sample}/reviews.txt", "document": "line"}
    web["select"] = {"like": ["wikipedia"], "keep": 0.7}
    task = {"name": "mood", "path": f"{sample}/sentiment.tsv", "epochs": 1}
    tiny = [
        *("tokenizer.vocab_size=512", "model.layers=2", "model.width=32", "model.heads=2"),
        *("pretrain.seq_len=32", "pretrain.batch_tokens=128", "pretrain.heldout_tokens=128"),
        *("pretrain.steps=65", "pretrain.milestones=[30,40,50]", "eval.seeds=[1]", "eval.rates=[1e-3]"),
        f"corpus.sources={json.dumps([{'name': 'wikipedia', 'path': f'{sample}/texts'}, web])}",
        f"eval.tasks={json.dumps([task])}",
        "eval.baselines=[majority]",
    ]
    phases = ["0.batch_tokens=256", "1.batch_tokens=512", "3.seq_len=64"]
    own = {"pilot": tiny, "modernbert-base": [*tiny, *(f"pretrain.phases.{key}" for key in phases)]}
    printed = []
    for line in (line for _, text in blocks(ROOT / "docs/allocation.md", "bash") for line in commands(text)):
        line = re.sub(r"--cluster \S+ \S+", "", line).replace("czlm submit", "czlm run")
        line = re.sub(r"step-(\d{5})000", r"step-000\1", re.sub(r"(steps=\d+)000", r"\1", line))
        line = line.replace("paper=data", f"mood={task['path']} seeds=[1] rates=[1e-3] baselines=[majority]")
        words = shlex.split(line)[1:]
        printed.append(czlm_here(*words, *own.get(words[1], ())))
    assert "Use pretrain.rate_factor=" in printed[4] and "revision step-50" in printed[-1]
    assert len(list(tmp_path.glob("runs/mixes/*/release/model/README.md"))) == 3
    assert "only 70% of the text" in (tmp_path / "runs/early/release/model/README.md").read_text("utf-8")
    assert "early" in (tmp_path / "table.tex").read_text(encoding="utf-8")
