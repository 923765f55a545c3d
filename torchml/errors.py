"""The errors that are a user's to mend. A command ends with one line for these, and a traceback for any other."""


class InputError(ValueError):
    """An argument, a file or the data is not what it must be. The message names the cause and a remedy."""


class NotFittedError(InputError, RuntimeError):
    """A model was used before it was fitted."""


class CheckpointError(InputError):
    """A checkpoint cannot be resumed. A command words its own remedy after the `cause`."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.cause}: start again without resuming"


class MissingEncoderError(InputError):
    """A model of texts names an encoder that is not on this machine, and nobody has asked to download it."""
