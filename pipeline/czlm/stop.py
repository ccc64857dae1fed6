"""Requests to stop. A handler only notes one: saving inside it would interrupt a collective."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

SIGNALS = (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT)
STARTED = time.time()
"""About when the command started, since every command that trains imports this module first."""

_requested = False


def listen() -> None:
    """From now on USR1, SIGTERM and Ctrl-C ask for a stop. Call it before the slow imports."""
    for number in SIGNALS:
        signal.signal(number, _note)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)


@contextmanager
def listening() -> Iterator[None]:
    """Listen within the block only."""
    global _requested
    before = {number: signal.getsignal(number) for number in SIGNALS}
    listen()
    try:
        yield
    finally:
        _requested = False
        for number, handler in before.items():
            signal.signal(number, handler)


def requested() -> bool:
    return _requested


def _note(number: int, frame: object) -> None:
    global _requested
    _requested = True


@contextmanager
def blocked_for_children() -> Iterator[None]:
    """A process started in this block inherits the mask, so these signals wait until it listens, if ever."""
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # Starting it later would undo the mask.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
