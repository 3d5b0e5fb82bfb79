"""The exceptions that are shown as a message instead of a traceback."""


class UsageError(Exception):
    """Something that the user can put right: a flag, a file, or a program that is not built."""


class OutOfTimeError(Exception):
    """--minutes ended during a run, which says nothing against that run."""


class RunError(Exception):
    """A run whose time must not be used. Its configuration is not run again on that work."""
