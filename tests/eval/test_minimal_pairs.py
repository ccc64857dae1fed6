"""Minimal pairs, against likelihoods worked out with stock transformers."""

from functools import partial
from itertools import count

import pytest
import torch
import transformers

from czlm_eval import InputError, TaskSettings, evaluate, load_task
from tests.eval.samples import json_lines, quick, write_tsv
from tests.generation.samples import write_causal
from tests.release.tiny import save_model, train_tokenizer

PAIRS = [("Děti běhaly venku", "Děti běhal venku"), ("To je velký dům", "To je velká dům"), ("Ano", "Ano")]


def masked(model, tokenizer, text, only=None):
    encoded, total = tokenizer(text, return_tensors="pt"), 0
    words = encoded.word_ids()
    for at in (at for at in range(1, len(words) - 1) if only in (None, words[at])):
        ids = encoded.input_ids.clone()
        ids[0, at : at + words[at:].count(words[at])] = tokenizer.mask_token_id
        total += model(ids).logits[0, at].log_softmax(0)[encoded.input_ids[0, at]]
    return total


def detected(model, tokenizer, text):
    return (1 - model(**tokenizer(text, return_tensors="pt")).logits[0, 1:-1].sigmoid()).log().sum()


def causal(model, tokenizer, text):
    ids = torch.tensor([[tokenizer.bos_token_id, *tokenizer.encode(text, add_special_tokens=False)]])
    return -model(ids, labels=ids).loss * (ids.shape[1] - 1)


def task_in(folder):
    return TaskSettings(
        name="pairs", kind="minimal-pairs", path=write_tsv(folder / "a.tsv", ["sen", "wrong_sen"], PAIRS)
    )


@pytest.mark.parametrize(
    ("stock", "likelihood"),
    [("BertForMaskedLM", masked), ("ElectraForPreTraining", detected), ("LlamaForCausalLM", causal)],
)
def test_the_margin_is_that_of_the_models_own_objective(tmp_path, stock, likelihood):
    folder = tmp_path / "m"
    write_causal(folder) if likelihood is causal else save_model(
        folder, stock, train_tokenizer(tmp_path / "t")
    )
    (task,) = evaluate(
        {"m": folder}, quick(task_in(tmp_path), baselines=["tfidf", "random"]), tmp_path / "out"
    ).tasks

    parts = (
        getattr(transformers, stock).from_pretrained(folder),
        transformers.AutoTokenizer.from_pretrained(folder),
    )
    with torch.no_grad():
        margins = [float(likelihood(*parts, good) - likelihood(*parts, bad)) for good, bad in PAIRS]
    own, _, random = (
        [line["predicted"] for line in json_lines(tmp_path / "out" / each.predictions)]
        for each in task.scores
    )
    assert own == pytest.approx(margins, abs=1e-3) and random != own
    assert task.scores[0].mean == pytest.approx(100 * (sum(margin > 0 for margin in margins) + 0.5) / 3)


def test_a_model_without_its_head_is_left_out_with_a_note(tmp_path):
    save_model(tmp_path / "m", "BertModel", train_tokenizer(tmp_path / "t"))
    (task,) = evaluate(
        {"m": tmp_path / "m"}, quick(task_in(tmp_path), baselines=["tfidf"]), tmp_path / "out"
    ).tasks
    assert [score.title for score in task.scores] == ["word frequencies"]
    assert task.flags[-1].startswith("m is not scored: it has no pretraining head")


def conllu(*sentences):
    """Each word is FORM/LEMMA/UPOS/FEATURES/HEAD/RELATION."""

    def line(number, word):
        form, lemma, upos, features, head, relation = word.split("/")
        return "\t".join([str(number), form, lemma, upos, "_", features, head, relation, "_", "_"]) + "\n"

    return "".join("".join(map(line, count(1), own.split())) + "\n" for own in sentences)


MAN = "muž/NOUN/Animacy=Anim|Case=Nom|Gender=Masc|Number="
WOMAN = "žena/žena/NOUN/Case=Nom|Gender=Fem|Number=Sing"
PRESENT, PAST = "VERB/Mood=Ind|Person=3|Tense=Pres|Number=", "VERB/Tense=Past|VerbForm=Part/0/root"
TREEBANK = [
    f"Starý/starý/ADJ/Case=Nom/2/amod muž/{MAN}Sing/3/nsubj přišel/přijít/{PAST}",
    f"Přišla/přijít/{PAST} stará/starý/ADJ/Case=Nom/3/amod {WOMAN}/1/nsubj",
    f"{WOMAN}/2/nsubj zpívá/zpívat/{PRESENT}Sing/0/root",
    f"Mužové/{MAN}Plur/2/nsubj zpívají/zpívat/{PRESENT}Plur/0/root",
    "pro/pro/ADP/_/2/case školu/škola/NOUN/Case=Acc|Gender=Fem/0/root",
    "se/s/ADP/_/2/case školou/škola/NOUN/Case=Ins|Gender=Fem/0/root",
]
AMBIGUOUS = [
    f"Práce/práce/NOUN/Case=Nom|Gender=Fem|Number=Sing/2/nsubj pokračuje/pokračovat/{PRESENT}Sing/0/root",
    f"Mužové/{MAN}Plur/2/nsubj pokračují/pokračovat/{PRESENT}Plur/0/root",
    "na/na/ADP/_/2/case vodu/voda/NOUN/Case=Acc|Gender=Fem/0/root",
    "na/na/ADP/_/2/case vodě/voda/NOUN/Case=Loc|Gender=Fem/0/root",
]
"""With each other's forms, these would still be right."""


def treebank_in(folder, *files):
    folder.mkdir()
    for number, sentences in enumerate(files):
        (folder / f"{number}.conllu").write_text(conllu(*sentences), encoding="utf-8")
    return TaskSettings(name="grammar", kind="minimal-pairs", path=folder)


def test_a_treebank_gives_twins_of_each_kind_and_none_that_could_be_right(tmp_path):
    task = load_task(treebank_in(tmp_path / "ud", TREEBANK[::2], TREEBANK[1::2], AMBIGUOUS))
    assert {(own.answer, own.texts[1]) for own in task.examples} == {
        ("adjective and noun", "Stará muž přišel"),
        ("adjective and noun", "Přišla starý žena"),
        ("past gender", "Starý muž přišla"),
        ("past gender", "Přišel stará žena"),
        ("subject and verb", "žena zpívají"),
        ("subject and verb", "Mužové zpívá"),
        ("case after a preposition", "pro školou"),
        ("case after a preposition", "se školu"),
    }
    with pytest.raises(InputError, match="gives no minimal pairs"):
        load_task(treebank_in(tmp_path / "few", AMBIGUOUS))


def test_each_kind_has_its_score_and_a_masked_model_predicts_only_the_changed_word(tmp_path):
    save_model(tmp_path / "m", "BertForMaskedLM", train_tokenizer(tmp_path / "t"))
    settings = quick(treebank_in(tmp_path / "ud", TREEBANK), baselines=["tfidf"])
    own, frequencies = evaluate({"m": tmp_path / "m"}, settings, tmp_path / "out").tasks[0].scores
    assert [(part.mean, part.examples) for part in frequencies.parts] == [(50, 2)] * 4
    lines = json_lines(tmp_path / "out" / own.predictions)
    for part in own.parts:
        hits = [line["predicted"] > 0 for line in lines if line["gold"] == part.name]
        assert part.low <= part.mean == 50 * sum(hits) <= part.high

    model = transformers.BertForMaskedLM.from_pretrained(tmp_path / "m")
    score = partial(masked, model, transformers.AutoTokenizer.from_pretrained(tmp_path / "m"), only=1)
    (line,) = [line for line in lines if line["texts"][1] == "pro školou"]
    with torch.no_grad():
        assert line["predicted"] == pytest.approx(float(score("pro školu") - score("pro školou")), abs=1e-3)


def test_real_treebanks_give_every_kind_and_frequencies_tell_nothing(czlm_data, tmp_path):
    settings = quick(
        TaskSettings(name="g", kind="minimal-pairs", path=czlm_data / "ud-more"), baselines=["tfidf"]
    )
    save_model(tmp_path / "m", "BertModel", train_tokenizer(tmp_path / "t"))
    (score,) = evaluate({"m": tmp_path / "m"}, settings, tmp_path / "out").tasks[0].scores
    assert [(part.mean, part.examples > 40) for part in score.parts] == [(50, True)] * 4
