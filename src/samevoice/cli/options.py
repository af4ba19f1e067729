"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer


def _choose_workers(count: int | None) -> int | None:
    if count is not None:
        from samevoice.parallel import chosen_workers

        chosen_workers.set(count)
    return count


Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Seed = Annotated[int, typer.Option(min=0, help="Seed for all random choices.")]
SystemName = Annotated[
    str | None,
    typer.Option("--system", envvar="SAMEVOICE_SYSTEM", help="A bundled System's name, or a file from `train`."),
]
Channel = Annotated[int | None, typer.Option(min=1, help="The channel to use, counted from 1.")]
#: Takes effect as it is parsed, so a command only declares it: `_workers: Workers = None`.
Workers = Annotated[
    int | None,
    typer.Option(
        "--workers",
        envvar="SAMEVOICE_WORKERS",
        min=1,
        max=1024,
        callback=_choose_workers,
        help="Threads to use.  [default: one a core]",
    ),
]
