"""One self-contained page about a run, or about several side by side."""

from czlm.report.page import write

__all__ = ["write"]
