"""The one error that this package raises for wrong input."""


class InputError(Exception):
    """A task file, a model or a setting is wrong. The message names the place and the remedy."""
