"""`select`: the scores in the corpus, and the share that later stages read."""

import json
import random

import pytest

from czlm.errors import InputError
from czlm.report import page
from czlm.stages.tokens.format import TokenIndex
from czlm.stages.tokens.sample import sample
from czlm.workflow import runner
from czlm.workflow.models import load_recipe
from czlm.workflow.states import states
from czlm.workflow.wiring import Run
from tests.commands import RECIPE
from tests.corpus.building import SAMPLE, build, jsonl, stage, write

REVIEWS = (SAMPLE.parent / "reviews.txt").read_text(encoding="utf-8").splitlines()
PROSE = [
    line for file in sorted(SAMPLE.glob("*.txt")) for line in file.read_text("utf-8").splitlines() if line
]
POOLED = [" ".join(REVIEWS[at : at + 3]) for at in range(0, 240, 3)]


@pytest.fixture
def web(tmp_path):
    """A source of prose and reviews, with other reviews as `like`."""
    pool = write(tmp_path / "web.jsonl", jsonl(random.Random(0).sample([*PROSE, *POOLED], len(PROSE) + 80)))
    like = write(tmp_path / "like.txt", "\n".join(REVIEWS[1000:1400]))
    return {"name": "web", "path": str(pool), "select": {"like": [str(like)], "keep": 0.2}}


def run_of(folder, source, *keys):
    keys = f"corpus.sources={json.dumps([source])}", "tokenizer.vocab_size=400", "eval.tasks=[]", *keys
    return Run(folder, load_recipe(RECIPE, keys, folder))


@pytest.mark.parametrize("by_name", [False, True])
def test_the_text_that_is_like_the_examples_scores_highest(tmp_path, web, by_name):
    sources = [web]
    if by_name:
        sources.append({"name": "good", "path": web["select"]["like"][0], "document": "line"})
        web["select"]["like"] = ["good"]
    rows = [row for row in build(tmp_path, *sources).rows() if row["source"] == "web"]
    reviews, prose = (
        [row["score"] for row in rows if (row["text"] in POOLED) == own] for own in (True, False)
    )
    assert len(reviews) > 70 and len(prose) > 80 and min(reviews) > max(prose)


def test_shards_do_not_change_the_order_and_keep_is_a_share_of_the_text(tmp_path, web):
    corpus = build(tmp_path, web, shard_mb=0.02)
    rows, scores = corpus.rows("train"), corpus.report.sources[0].scores
    assert len(list(corpus.folder.glob("train/*"))) > 1
    for keep in 0.1, 0.5, 1:
        kept = [row["text"] for row in rows if row["score"] >= scores.lowest_kept(keep)]
        assert sum(len(text.encode()) for text in kept) / corpus.report.train.bytes == pytest.approx(
            keep, abs=0.03
        )
        assert sorted(text for _, text in sample(corpus.folder, "train", 10**9, {"web": keep})) == sorted(
            kept
        )


def test_another_keep_encodes_again_but_does_not_clean_again(tmp_path, web):
    def documents(run):
        runner.run_locally(run, "tokens")
        return TokenIndex.read(run.folder / "tokens/index.json").sizes("train")["web"].documents

    few = documents(run_of(tmp_path / "run", web))
    more = run_of(tmp_path / "run", web, "corpus.sources.0.select.keep=0.8")
    found = states(more)
    assert found["corpus"].kind == "done" and "0.2 to 0.8" in found["tokens"].reason
    assert documents(more) > few > 20

    page.write_own(more.folder)
    kept, dropped = (
        (more.folder / "report.html").read_text("utf-8").split("Kept, for")[1].split("Dropped, for")
    )
    assert any(text[:40] in kept for text in POOLED) and not any(text[:40] in dropped for text in POOLED)

    with pytest.raises(InputError, match=r"select\.keep=0\.2 of web has no effect"):
        runner.run_locally(run_of(tmp_path / "other", web, f"tokens.from={more.folder}"), "tokens")
    write(tmp_path / "like.txt", "\n".join(PROSE))
    assert "select.like changed" in states(more)["corpus"].reason


def test_too_little_text_and_a_wrong_name_are_refused_before_any_work(tmp_path, web):
    write(tmp_path / "like.txt", "Jen pár slov.")
    with pytest.raises(InputError, match=r"`select\.like` has 14 bytes of text, and needs 10,000"):
        stage(web).check()
    write(tmp_path / "posts.csv", "post\nAhoj\n")
    for like, message in [
        ("wikipedie", "no other source wikipedie. Write a folder as wikipedie/"),
        ("web", "no other source web"),
        (tmp_path / "gone.txt", "of source 'web': there is no file at"),
        (tmp_path / "posts.csv", "add them as a source with `weight: 0`"),
    ]:
        with pytest.raises(InputError, match=message):
            run_of(tmp_path / "run", web, f"corpus.sources.0.select.like={like}").stages["corpus"].check()
    small = {"name": "small", "path": write(tmp_path / "small.jsonl", jsonl(REVIEWS[2000:2020]))}
    with pytest.raises(InputError, match="needs 10,000"):
        build(tmp_path, web | {"select": {"like": ["small"], "keep": 0.5}}, small)


def test_a_bare_word_is_a_source_even_beside_such_a_folder_and_a_glob_is_the_recipes(tmp_path):
    write(tmp_path / "wiki/a.txt", "Text.")
    sources = "[wiki, {path: web, select: {like: [wiki, 'good/*.txt'], keep: 0.5}}]"
    select = (
        load_recipe(str(write(tmp_path / "r.yaml", f"corpus: {{sources: {sources}}}")))
        .corpus.sources[1]
        .select
    )
    assert select.names == ["wiki"] and select.like[1] == tmp_path / "good/*.txt"
