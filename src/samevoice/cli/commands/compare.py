from pathlib import Path
from typing import Annotated

import typer

from samevoice.cli.options import Channel, End, Fmr, Json, PTarget, Start, SystemName, Weights, Workers
from samevoice.cli.results import print_comparison

app = typer.Typer()

SideChannel = Annotated[int | None, typer.Option(min=1, help="The same, for this side alone.")]
SideTime = Annotated[float | None, typer.Option(min=0, help="The same, for this side alone.")]


@app.command()
def compare(
    reference: Annotated[Path, typer.Argument(metavar="A", help="The reference recording.")],
    probe: Annotated[Path, typer.Argument(metavar="B", help="The probe recording.")],
    as_json: Json = False,
    system: SystemName = None,
    weights: Weights = None,
    p_target: PTarget = None,
    fmr: Fmr = None,
    channel: Channel = None,
    channel_a: SideChannel = None,
    channel_b: SideChannel = None,
    start: Start = None,
    start_a: SideTime = None,
    start_b: SideTime = None,
    end: End = None,
    end_a: SideTime = None,
    end_b: SideTime = None,
    _workers: Workers = None,
) -> None:
    """Is this the same speaker in both recordings?

    The answer is `same` from a likelihood ratio of 100, `different` from 1/100 down, and otherwise `inconclusive`.
    """
    from samevoice import Clip, compare

    sides = (
        Clip(path, *(both if own is None else own for own, both in zip(span, (channel, start, end), strict=True)))  # type: ignore[arg-type]
        for path, span in ((reference, (channel_a, start_a, end_a)), (probe, (channel_b, start_b, end_b)))
    )
    result = compare(*sides, system=system, weights=weights, p_target=p_target, fmr=fmr)
    print_comparison(result, (reference, probe), as_json=as_json)
