"""The ways a command ends early without a traceback."""


class InputError(Exception):
    """The user's input is wrong. The message names the place and the remedy. Exit status 2."""


class Failure(Exception):
    """The work failed for a known reason that trying again will not cure. Exit status 1."""


class Paused(Exception):
    """Training stopped on request, after saving. The same command continues it. Exit status 1."""
