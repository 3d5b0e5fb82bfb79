"""The one exception that is shown as a message instead of a traceback."""


class UsageError(Exception):
    """Something that the user can put right: a flag, a file, or a program that is not built."""
