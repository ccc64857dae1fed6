"""What every czlm process does first, workers and ranks included."""

import ctypes
import multiprocessing
import os
import sys
import threading
from multiprocessing.process import BaseProcess

from czlm import console
from czlm.errors import explained


def prepare() -> None:
    console.start_logging()
    threading.excepthook = _unless_explained
    hide_deepspeed()
    limit_spinning()
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_end_with, args=[parent], daemon=True).start()


def cores() -> int:
    """Those that this process may use, which under Slurm or in a container is not all of them."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def limit_spinning() -> None:
    """An OpenMP thread spins for milliseconds before it sleeps. It must be told otherwise before torch loads.

    On a busy machine it spins on the core that the thread it waits for needs, in every operation.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")  # GNU's runtime: a few tenths of a millisecond.
        os.environ.setdefault("KMP_BLOCKTIME", "1")  # LLVM's and Intel's, in milliseconds.


def keep_freed_memory() -> None:
    """glibc hands a large freed block back, and the next step pays a page fault for every 4 kB of it."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(-4, 0)  # M_MMAP_MAX
        mallopt(-1, 2**30)  # M_TRIM_THRESHOLD


def hide_deepspeed() -> None:
    """transformers and accelerate import it if they can: for seconds, or fatally without a CUDA toolkit."""
    sys.modules.setdefault("deepspeed", None)  # type: ignore[arg-type]


def allow_deepspeed() -> None:
    """Make DeepSpeed importable again, for the code that means to use it."""
    if sys.modules.get("deepspeed", ...) is None:
        del sys.modules["deepspeed"]


def _unless_explained(failure: threading.ExceptHookArgs) -> None:
    """A library's writer thread meets a full disk too, which the main thread reports."""
    if not explained(failure.exc_value):
        threading.__excepthook__(failure)


def _end_with(parent: BaseProcess) -> None:
    """An orphan would go on writing while a new run does the same work."""
    parent.join()
    os._exit(1)
