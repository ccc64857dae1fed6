"""A task of invented cafés that a tiny model learns in seconds, and tiny causal models."""

import itertools
import random

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from czlm_eval import TaskSettings
from tests.eval.samples import FILLERS, MOODS, write_tsv

NAMES = ["Lípa", "Kotva", "Slunce", "Orel"]
TOWNS = {"Brno": "v Brně", "Tábor": "v Táboře", "Prague": "v Praze"}
WORDINGS = ["{name} {town} má {seats} míst.", "Podnik {name} najdete {town}, míst má {seats}."]
LIMIT = 64


def rows():
    draw = random.Random(0)
    facts = [(*own, draw.randint(10, 99)) for own in itertools.product(NAMES, TOWNS) for _ in range(4)]
    return [
        (
            f"název={name}; město={town}; míst={seats}",
            wording.format(name=name, town=TOWNS[town], seats=seats),
        )
        for name, town, seats in facts
        for wording in WORDINGS
    ]


def cafe_task(folder, table=None, **keys):
    path = write_tsv(folder / "cafes.tsv", ["source", "target"], table or rows())
    return TaskSettings(**{"name": "cafes", "kind": "generation", "path": path} | keys)


def write_causal(folder, family="llama", seed=0):
    """As czlm exports a Llama, or as GPT-2 comes from the Hub: with one special token, and no padding."""
    llama = family == "llama"
    special = {"pad": "[PAD]", "bos": "[CLS]", "eos": "[SEP]"} if llama else {"eos": "<|endoftext|>"}
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=list(special.values()),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        min_frequency=6,
        show_progress=False,
    )
    words = [f"a {word}" for word in (*FILLERS, *MOODS, *MOODS.values(), "sto")] * 6
    backend.train_from_iterator([text for row in rows() for text in row] + words, trainer)
    if llama:
        backend.post_processor = processors.TemplateProcessing("[CLS] $A", "[CLS] $A $B", [("[CLS]", 1)])
    tokens = {f"{role}_token": token for role, token in special.items()}
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **tokens)
    tokenizer.save_pretrained(folder)
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(tokenizer),
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=LIMIT,
        tie_word_embeddings=True,
        **{"intermediate_size": 64} if llama else {},
        **{f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ("pad", "bos", "eos")},
    )
    torch.manual_seed(seed)
    transformers.logging.disable_progress_bar()
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder
