"""Which exit status an error of any of the four packages stands for."""

import sys

from czlm.errors import Failure, Paused

PACKAGES = ("czlm", "czlm_tokenizer", "czlm_eval", "czlm_slurm")


def status_of(error: BaseException) -> int | None:
    """2 for wrong input, 1 for an end that its message explains, None for one that needs a traceback."""
    # A package that was never imported cannot have raised.
    modules = [module for package in PACKAGES if (module := sys.modules.get(f"{package}.errors"))]
    if any(isinstance(error, module.InputError) for module in modules):
        return 2
    explained = (Failure, Paused, *(module.SlurmError for module in modules if hasattr(module, "SlurmError")))
    return 1 if isinstance(error, explained) else None
