import pickle
import shutil
from collections import Counter

import pytest

from czlm.errors import InputError
from czlm.stages.tokenizer.stage import TokenizerSection, TokenizerStage
from czlm.stages.tokens.row_groups import RowGroup
from czlm.stages.tokens.sample import sample
from czlm_tokenizer import TokenizerReport, load
from tests.tokenizer.material import TEXTS, run_stage, trained, write_corpus


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """About 18 MB of `web` and 2 MB of `books`, in row groups of 100 KB."""
    documents = [f"{number} " + "žluťoučký kůň " * 500 for number in range(2000)]
    return write_corpus(
        tmp_path_factory.mktemp("large"), 10, train={"web": documents[200:], "books": documents[:200]}
    )


def sizes(pairs):
    return sum((Counter({source: len(text.encode())}) for source, text in pairs), Counter())


def stage(corpus, **settings):
    return TokenizerStage(TokenizerSection(**{"vocab_size": 600} | settings), corpus)


def test_the_sample_keeps_to_its_budget_draws_from_each_source_and_repeats(large):
    drawn = list(sample(large, "train", 1_000_000, {}))
    assert 990_000 < sizes(drawn).total() <= 1_000_000
    # Nine times the text earns three times the share.
    assert sizes(drawn)["web"] / sizes(drawn)["books"] == pytest.approx(3, rel=0.05)
    assert list(sample(large, "train", 1_000_000, {})) == drawn


def test_a_small_sample_reads_little_of_the_corpus_but_from_all_over_it(large, monkeypatch):
    read, original = [], RowGroup.read
    monkeypatch.setattr(RowGroup, "read", lambda group, *rest: read.append(group) or original(group, *rest))
    list(sample(large, "train", 200_000, {}))
    assert sum(group.size for group in read) < 2_500_000
    numbers = [group.number for group in read if "web" in group.file]
    assert max(numbers) - min(numbers) > 90


def test_what_a_small_source_cannot_use_goes_to_the_others(tmp_path):
    corpus = write_corpus(tmp_path, train={"small": TEXTS[:1], "large": TEXTS[1:]})
    whole = sum(len(text.encode()) for text in TEXTS)
    assert sorted(text for _, text in sample(corpus, "train", int(1.1 * whole), {})) == sorted(TEXTS)


def test_one_long_document_is_sampled_in_whole_words(tmp_path):
    corpus = write_corpus(tmp_path, train={"novel": ["kapitola " * 100_000]})
    drawn = list(sample(corpus, "train", 50_000, {}))
    assert 45_000 < sizes(drawn).total() <= 50_000
    assert {word for _, text in drawn for word in text.split()} == {"kapitola"}


def test_a_megabyte_without_a_space_is_dropped_and_counted(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", train={"web": [*TEXTS, "před " + "q" * 1_000_000 + " po"]})
    out = run_stage(stage(corpus, sample_mb=1), tmp_path / "out")
    used = TokenizerReport.read(out / "report.json").sample
    assert (used.long_words, used.long_word_examples) == (1, ["q" * 100])
    assert "qq" not in load(out).get_vocab()


def test_the_report_is_on_held_out_text_that_training_never_saw(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", train={"a": TEXTS}, heldout={"a": ["xqxq " * 900]})
    out = run_stage(pickle.loads(pickle.dumps(stage(corpus))), tmp_path / "out")
    fit = TokenizerReport.read(out / "report.json").heldout
    assert fit.words == 900
    assert fit.tokens_per_word >= 4


def test_a_comparison_changes_the_report_but_not_the_digest(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", train={"a": TEXTS[1:]}, heldout={"a": TEXTS[:1]})
    stages = [
        stage(corpus),
        stage(corpus, compare=[str(trained(tmp_path / "other"))]),
        stage(corpus, vocab_size=601),
    ]
    plain, compared, larger = (
        each.digest(run_stage(each, tmp_path / f"out{n}")) for n, each in enumerate(stages)
    )
    assert plain == compared != larger
    assert stages[0].shape() != stages[1].shape()


def test_an_existing_folder_counts_by_its_content_and_not_its_place(tmp_path):
    here = trained(tmp_path / "here/theirs")
    there = shutil.copytree(here, tmp_path / "there/theirs")
    first, second = stage(tmp_path, existing=str(here)), stage(tmp_path, existing=str(there), vocab_size=999)
    assert (first.shape(), first.inputs()) == (second.shape(), second.inputs())
    trained(there, vocab_size=700)
    assert first.inputs() != second.inputs()
    shutil.rmtree(there)
    assert second.inputs()["existing"] is None


def test_a_truncated_corpus_file_is_named(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", train={"a": TEXTS})
    path = corpus / "train/a.parquet"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"a\.parquet cannot be read.*--restart corpus"):
        run_stage(stage(corpus), tmp_path / "out")
