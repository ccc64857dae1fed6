"""The tokenizer stage."""

from czlm.settings import Reusable
from czlm_tokenizer import TokenizerSettings


class TokenizerSection(TokenizerSettings, Reusable):
    """The `tokenizer` section of a recipe."""
