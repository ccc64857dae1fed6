"""The ways this package ends a command early."""


class InputError(Exception):
    """A profile, a path or a request is wrong. The message names the place and the remedy."""


class SlurmError(Exception):
    """Slurm is missing, does not answer, or refused a command. The message holds its own words."""
