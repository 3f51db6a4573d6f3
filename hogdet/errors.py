"""The one exception for problems that the user can put right."""


class HogdetError(ValueError):
    """Bad input or settings. The message names the cause, and commands print it without a traceback."""
