"""How long work reports its progress. The library shows nothing until a listener is set."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

#: Called with the stage's description, the steps done and the steps in all.
listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)


def track(steps: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield `steps`, and tell the listener about each one that is finished."""
    tell = listener.get() or (lambda *_: None)
    tell(description, 0, total)
    try:
        for done, step in enumerate(steps, 1):
            yield step
            tell(description, done, total)
    finally:  # after Ctrl-C in the listener, the workers must stop before the caller removes what they write to
        if isinstance(steps, Generator):
            steps.close()
