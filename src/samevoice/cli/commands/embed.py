from pathlib import Path
from typing import Annotated

import typer

from samevoice.cli.console import say
from samevoice.cli.options import Channel, ExtractorName, Output, SystemName, Weights, Workers, refuse_typed

app = typer.Typer()


@app.command()
def embed(
    context: typer.Context,
    audio: Annotated[list[Path], typer.Argument(help="Audio files, folders of them, or a Kaldi data folder.")],
    output: Output,
    system: SystemName = None,
    extractor: ExtractorName = None,
    weights: Weights = None,
    channel: Channel = None,
    keep_going: Annotated[bool, typer.Option("--keep-going", help="Leave out bad audio, and list it.")] = False,
    _workers: Workers = None,
) -> None:
    """Write an embedding for each recording, to an .npz or .ark file."""
    from samevoice import embed

    if extractor:
        refuse_typed(context, ["system"], "no --extractor")
    result = embed(
        audio, output, system=system, extractor=extractor, weights=weights, channel=channel, keep_going=keep_going
    )
    say(f"Wrote {len(result):,} embeddings of {result.vectors.shape[1]} dimensions to {output}.")
