"""The one error that bad input raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Input that cannot be used. The message is one line: the file, the cause and the mend."""


@contextmanager
def about(source: object) -> Iterator[None]:
    """Put the name of `source` before any `InputError` from code that sees only arrays. Its class is kept."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{source}: {error.args[0]}") from error
