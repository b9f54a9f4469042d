"""The one exception that users are meant to see."""


class GenrestreamError(Exception):
    """An error in the input or the set-up, with a one-line message of the cause and the remedy."""
