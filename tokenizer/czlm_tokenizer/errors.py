"""The error that stands for a mistake in what the user gave."""


class InputError(Exception):
    """The user's input is wrong. The message names the place and the remedy."""
