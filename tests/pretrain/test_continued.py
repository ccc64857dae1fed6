"""Pretraining that starts from another model."""

import pytest
import torch
import transformers

from czlm import recipe
from czlm.errors import InputError
from czlm.pipeline import Run
from czlm.pretrain.model import transfer
from tests.conftest import SMALL
from tests.pretrain.runs import VARIANTS, train, trainer_of


@pytest.mark.parametrize("variant", ["bert-nsp", "albert-sop", "electra", "modernbert"])
def test_a_continued_run_starts_from_the_given_weights(new_run, variant):
    first = train(new_run(VARIANTS[variant], "first")).folder / "pretrain"
    generator = f"pretrain.generator.init_from={first}/generator" if variant == "electra" else ""
    # The checkpoint's dimensions win over the recipe's.
    run = new_run(f"{VARIANTS[variant]} model.init_from={first}/model model.width=64 {generator}")
    objective = trainer_of(run).objective
    for part, model in objective.parts().items():
        expected = type(model).from_pretrained(first / part).state_dict()
        torch.testing.assert_close(objective.weights_of(part), dict(expected), rtol=0, atol=0)
    assert (train(run).folder / "pretrain/model/config.json").is_file()


def test_a_recipe_without_a_tokenizer_takes_the_checkpoint_s(demo_run, tmp_path):
    (tmp_path / "recipe.yaml").write_text(f"model: {{init_from: {demo_run}/release/model}}")
    assert recipe.load(tmp_path / "recipe.yaml").tokenizer.existing == f"{demo_run}/release/model"


def test_rows_longer_than_the_checkpoint_s_positions_are_refused(new_run, demo_run):
    run = new_run(f"model.init_from={demo_run}/release/model pretrain.seq_len=160")
    with pytest.raises(InputError, match="has only 64 positions"):
        run.pretraining.check()


@pytest.mark.parametrize("kind", ["bpe", "wordpiece"])
def test_each_new_embedding_is_the_mean_of_the_old_pieces_that_spell_it(new_run, demo_tokens, tmp_path, kind):
    tokenizer = f"corpus.from={demo_tokens} tokenizer.kind={kind} tokenizer.vocab_size=400"
    first = Run(tmp_path / "old", recipe.load("demo", f"{tokenizer} {SMALL} model.architecture=bert".split()))
    folder = train(first).folder / "pretrain/model"
    old, new = map(transformers.AutoTokenizer.from_pretrained, (folder, demo_tokens / "tokenizer"))
    table = transformers.AutoModel.from_pretrained(folder).get_input_embeddings().weight

    model = trainer_of(new_run(f"model.init_from={folder}")).objective.model
    embeddings = model.get_input_embeddings().weight
    assert len(embeddings) == len(new) and model.get_output_embeddings().weight is embeddings
    words = [
        word for word in ("které", "který", "nebo", "jsem", "jsou", "když") if len(new.tokenize(word)) == 1
    ]
    assert max(len(old.tokenize(word)) for word in words) > 1
    for word in [*words, new.mask_token]:
        (entry,) = new.encode(word, add_special_tokens=False)
        torch.testing.assert_close(
            embeddings[entry], table[old.encode(word, add_special_tokens=False)].mean(0)
        )

    # An ending must not be spelt as if it began a word.
    spellings = transfer.spell(folder, demo_tokens / "tokenizer")
    ending = new.get_vocab()["ost"]
    assert "".join(old.convert_ids_to_tokens(spellings[ending])).replace("##", "") == "ost"
    assert kind == "bpe" or old.convert_ids_to_tokens(spellings[ending][0]).startswith("##")
