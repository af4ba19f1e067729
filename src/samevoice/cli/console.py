"""What the commands share on the terminal: safe text, JSON, tables and progress."""

import json
import re
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """`text` on one line, with the characters that would steer a terminal spelled out."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def say(*lines: object) -> None:
    """Print results, a line each."""
    for line in lines:
        print(plain(line))


def warn(text: object) -> None:
    _remark(f"samevoice: {text}")


def _remark(text: str) -> None:
    with suppress(OSError):  # a log that is closed or full must not stop the work
        print(plain(text), file=sys.stderr)


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns: the first to the left, the others to the right."""
    cells = [[plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *rest in cells:
        print("  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip())


class ProgressDisplay:
    """A listener for `samevoice.progress`: a bar on a terminal, an occasional line in a log, nothing for quick work."""

    QUIET_S = 1.0
    LOG_EVERY_S = 10.0

    def __init__(self) -> None:
        self._last_shown = time.monotonic()
        self._bar: Any = None

    def __call__(self, description: str, done: int, total: int) -> None:
        waited = time.monotonic() - self._last_shown
        if not sys.stderr.isatty():
            if waited > self.LOG_EVERY_S:
                self._last_shown = time.monotonic()
                _remark(f"{description}: {done} of {total}")
        elif done >= total:
            self.close()
        elif waited > self.QUIET_S:
            self._draw(description, done, total)

    def _draw(self, description: str, done: int, total: int) -> None:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        if self._bar is None:
            self._bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._bar.add_task("")
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], description=escape(plain(description)), completed=done, total=total)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None
