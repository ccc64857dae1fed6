"""Texts in; a Czech tokenizer, its report and its round-trip check out."""

from czlm_core.errors import InputError
from czlm_tokenizer.building import build
from czlm_tokenizer.export import PROBES, check_round_trip, probe_ids, save
from czlm_tokenizer.fit import measure
from czlm_tokenizer.folder import FILES, SpecialTokens, byte_lengths, load, special_tokens
from czlm_tokenizer.report import Fit, TokenizerReport
from czlm_tokenizer.settings import TokenizerSettings

__all__ = [
    "FILES",
    "PROBES",
    "Fit",
    "InputError",
    "SpecialTokens",
    "TokenizerReport",
    "TokenizerSettings",
    "build",
    "byte_lengths",
    "check_round_trip",
    "load",
    "measure",
    "probe_ids",
    "save",
    "special_tokens",
]
