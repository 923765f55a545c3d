"""The errors that are a user's to mend. A command ends with one line for these, and a traceback for any other."""


class InputError(ValueError):
    """An argument, a file or the data is not what it must be. The message names the cause and a remedy."""


class NotFittedError(InputError, RuntimeError):
    """A model was used before it was fitted."""
