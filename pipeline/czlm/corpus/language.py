"""Tells Czech from other languages, offline."""

import py3langid
import pycld2

WINDOWS, WINDOW_CHARS = 5, 400


def identify(text: str) -> str:
    """The ISO 639 code of a text's language.

    CLD2 is ten times faster and seldom takes anything else for Czech, but it misses Czech that is short
    or has no diacritics. So its yes is final, and py3langid hears every other case.
    """
    sample = _sample(text)
    try:
        reliable, _, languages = pycld2.detect(sample, isPlainText=True)
        if reliable and languages[0][1] == "cs":
            return "cs"
    except pycld2.error:  # It refuses some valid code points.
        pass
    return str(py3langid.classify(sample)[0])


def _sample(text: str) -> str:
    if len(text) <= WINDOWS * WINDOW_CHARS:
        return text
    stride = len(text) // WINDOWS
    starts = (window * stride + (stride - WINDOW_CHARS) // 2 for window in range(WINDOWS))
    return " ".join(text[start : start + WINDOW_CHARS] for start in starts)
