"""Texts in; a Czech tokenizer, its report and its round-trip check out."""

from czlm_tokenizer.errors import InputError
from czlm_tokenizer.report import Fit, TokenizerReport
from czlm_tokenizer.settings import TokenizerSettings

__all__ = ["Fit", "InputError", "TokenizerReport", "TokenizerSettings"]
