"""Puts the files of one released model together."""

import json
import shutil
from dataclasses import fields
from pathlib import Path
from typing import Any

from czlm.errors import InputError
from czlm.stages.release.contents import ReleasedModel
from czlm.stages.release.layout import GENERATIVE, Kind, read_json
from czlm_core.models import encoder_folder, is_sentence_model, sentence_files
from czlm_core.sentence_folders import write_modules
from czlm_eval.embedding import Embedder
from czlm_eval.encoders import WRITER_KEY, length_limit
from czlm_eval.generation.latent import FOLDER as LATENT
from czlm_eval.heads import HEAD
from czlm_tokenizer.folder import CONFIG_FILE, PORTABLE_CLASS, TOKENIZER_FILE, SpecialTokens

SPECIAL_TOKENS = [f"{field.name}_token" for field in fields(SpecialTokens)]
TOKENIZER_KEYS = {"tokenizer_class", "clean_up_tokenization_spaces", "model_input_names", "model_max_length"}


def assemble(item: ReleasedModel, folder: Path) -> None:
    source = encoder_folder(item.source)
    folder.mkdir(parents=True)
    if item.resave:
        load_stock(source, item.kind).save_pretrained(folder)
    else:
        for file in [source / "config.json", *source.glob("model*.safetensors*")]:
            shutil.copyfile(file, folder / file.name)

    kept = item.tuning.kept if item.tuning else None
    max_length = kept.max_length if kept else None
    if item.kind is Kind.VECTOR_CLASSIFIER:
        for file in {*sentence_files(source), *(source / HEAD).iterdir()}:
            (target := folder / file.relative_to(source)).parent.mkdir(exist_ok=True)
            shutil.copyfile(file, target)
    elif item.kind is Kind.EMBEDDER and is_sentence_model(item.source):
        embedder = Embedder(item.source, max_length=max_length, device="cpu")
        embedder.save_modules(folder)
        max_length = embedder.max_length
    elif item.kind is Kind.EMBEDDER and kept:
        width = read_json(folder / "config.json")["hidden_size"]
        write_modules(folder, width, str(kept.pooling), kept.max_length)
    elif item.kind in GENERATIVE:
        max_length = _add_generation(source, folder)
    config = _add_tokenizer(source, folder)
    config["model_max_length"] = max_length or config["model_max_length"]
    (folder / CONFIG_FILE).write_text(json.dumps(config, indent=2, ensure_ascii=False) + "\n", "utf-8")


def load_stock(folder: Path, kind: Kind) -> Any:
    """A model in fp32, with the head that this kind of model has."""
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    headless = kind in (Kind.ENCODER, Kind.EMBEDDER)
    stock = getattr(
        transformers, "AutoModel" if headless else read_json(folder / "config.json")["architectures"][0]
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # For a pooler that the folder lacks.
        model, report = stock.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    if lost := sorted(name for name in report["missing_keys"] if "pooler" not in name):
        raise InputError(f"{folder} has no weights for {lost[0]}, so it cannot be released. Export it again.")
    return model


def _add_generation(source: Path, folder: Path) -> int | None:
    """Write a generation config that stops at the end of a text. Returns the longest source, if any."""
    from transformers import AutoTokenizer

    file, tokenizer = source / "generation_config.json", AutoTokenizer.from_pretrained(source)
    given = read_json(file) if file.exists() else {}
    ends = {"eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
    config = {key: tokenizer.eos_token_id if own is None else own for key, own in ends.items()}
    config |= {key: own for key, own in given.items() if own is not None and key != "_from_model_config"}
    (folder / file.name).write_text(json.dumps(config, indent=2) + "\n", "utf-8")
    for weights in source.glob(f"{LATENT}/*.safetensors"):
        (folder / LATENT).mkdir(exist_ok=True)
        shutil.copyfile(weights, folder / LATENT / weights.name)
    return read_json(folder / "config.json").get(WRITER_KEY, {}).get("source_tokens")  # type: ignore[no-any-return]


def _add_tokenizer(source: Path, folder: Path) -> dict[str, Any]:
    """Write tokenizer.json, and return the config that makes transformers 4 and 5 read it as it is."""
    config: dict[str, Any] = read_json(source / CONFIG_FILE) if (source / CONFIG_FILE).exists() else {}
    if config.keys() == {*TOKENIZER_KEYS, *SPECIAL_TOKENS} and config["tokenizer_class"] == PORTABLE_CLASS:
        shutil.copyfile(source / TOKENIZER_FILE, folder / TOKENIZER_FILE)  # czlm's own.
        return config

    # Another's config may name a class that rebuilds the tokenizer, and often holds its author's paths.
    from transformers import AutoConfig, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(source)
    tokenizer.backend_tokenizer.no_padding()
    tokenizer.backend_tokenizer.no_truncation()
    tokenizer.backend_tokenizer.save(str(folder / TOKENIZER_FILE))
    return {
        "tokenizer_class": PORTABLE_CLASS,
        "clean_up_tokenization_spaces": False,
        "model_input_names": tokenizer.model_input_names,
        "model_max_length": length_limit(tokenizer, AutoConfig.from_pretrained(source)),
    } | {
        key: token
        for key in (*SPECIAL_TOKENS, "bos_token", "eos_token")
        if (token := getattr(tokenizer, key))
    }
