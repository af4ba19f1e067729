"""Write a file whole or not at all, and never over an input."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from samevoice.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse an output that cannot be written or that is one of `inputs`. Call this before the work starts."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{path}: is a folder; name a file to write")
    if is_stream(target):
        return
    folder = target.resolve().parent
    if not folder.is_dir():
        raise InputError(f"{path}: the folder {target.parent} does not exist; create it first")
    if not os.access(folder, os.W_OK):
        raise InputError(f"{path}: the folder {target.parent} is not writable; choose another")
    if target.exists() and any(source and Path(source).exists() and target.samefile(source) for source in inputs):
        raise InputError(f"{path}: is also an input; choose another name for the output")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a path beside `path`, with the same suffix, which takes its place if the block succeeds."""
    check_output(path)
    target, in_place = Path(path).resolve(), is_stream(Path(path))
    draft = target.with_name(f".samevoice-{secrets.token_hex(6)}{Path(path).suffix}")
    try:
        if in_place:
            yield Path(path)
            return
        if target.exists():  # what was private stays private
            draft.touch(mode=target.stat().st_mode & 0o777 | 0o200)
        yield draft
        draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror or error}); check the free space and the permissions"
        ) from error
    finally:
        if not in_place:
            draft.unlink(missing_ok=True)


def is_stream(path: Path) -> bool:
    """A pipe or a device, such as /dev/stdout, which must be written in place."""
    named_stream = path.as_posix().startswith(("/dev/std", "/dev/fd/"))  # even when it is redirected to a file
    return named_stream or (path.exists() and not path.is_file() and not path.is_dir())
