"""The one exception that users are meant to see."""


class GenrestreamError(Exception):
    """A fault in the input or the set-up. The message is one line: the cause, then the remedy."""
