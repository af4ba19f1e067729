"""How work travels to another process, and how its result, its warnings or its error come back.

These pickles pass only between the processes of one run. Nothing is ever unpickled from a file.
"""

import copyreg
import dataclasses
import io
import logging
import os
import pickle
import traceback
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

from samevoice.parallel.threads import map_blocks

#: The fields in which a record may name a file as plain text.
_FILE_FIELDS = ("path", "audio")


@dataclass(frozen=True)
class Parcel:
    """A pickled value, and the files that it names."""

    data: bytes
    files: tuple[str, ...]

    @classmethod
    def of(cls, value: Any) -> "Parcel":
        packer = _Packer(stream := io.BytesIO())
        packer.dump(value)
        return cls(stream.getvalue(), tuple(packer.files))

    @cached_property
    def content(self) -> Any:
        return pickle.loads(self.data)

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self.data, self.files)


class _Packer(pickle.Pickler):
    """Leaves out what a model has cached, such as a network's session, and notes the files that are named."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self.files: list[str] = []

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, PurePath):
            self.files.append(os.fspath(value))
        if not (dataclasses.is_dataclass(kind) and hasattr(value, "__dict__")):
            return NotImplemented
        state = vars(value).copy()  # another thread may be filling a cache
        state = {name: item for name, item in state.items() if type(getattr(kind, name, None)) is not cached_property}
        self.files += [state[name] for name in _FILE_FIELDS if isinstance(state.get(name), str)]
        return copyreg.__newobj__, (kind,), state  # type: ignore[attr-defined]


class WorkerError(Exception):
    """Carries the traceback of an error in another process, as the cause of that error."""


@dataclass(frozen=True)
class _Outcome:
    result: Any
    #: The logger's name, the level and the text of each message.
    messages: list[tuple[str, int, str]]
    error: Exception | None = None
    trace: str = ""


_messages: ContextVar[list[tuple[str, int, str]] | None] = ContextVar("messages", default=None)


class _Keeper(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if (messages := _messages.get()) is not None:
            messages.append((record.name, record.levelno, record.getMessage()))


_keeper = _Keeper()


def perform(job: Parcel, block: Parcel) -> bytes:
    """Work on one block. `job` holds the function and the arguments that all blocks share."""
    logging.getLogger("samevoice").addHandler(_keeper)
    messages: list[tuple[str, int, str]] = []
    token = _messages.set(messages)
    try:
        function, shared = job.content
        (result,) = map_blocks(function, [block.content], *shared)
        return Parcel.of(_Outcome(result, messages)).data
    except Exception as error:
        return Parcel.of(_Outcome(None, messages, _portable(error), traceback.format_exc())).data
    finally:
        _messages.reset(token)


def delivered(answer: bytes) -> Any:
    """The result in what `perform` gave. Its messages are logged, and its error is raised, as if it had run here."""
    outcome: _Outcome = pickle.loads(answer)
    for name, level, text in outcome.messages:
        logging.getLogger(name).log(level, "%s", text)
    if outcome.error is not None:
        raise outcome.error from WorkerError(outcome.trace)
    return outcome.result


def _portable(error: Exception) -> Exception:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:  # some libraries' errors cannot be built again from their arguments
        return RuntimeError(repr(error))
