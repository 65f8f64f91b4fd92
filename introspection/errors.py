"""The error that bad input to this package raises."""


class InputError(ValueError):
    """Input that cannot give a right answer. The message is one line that names the cause."""
