from pathlib import Path
from typing import Annotated

import typer

from samevoice.cli.console import say
from samevoice.cli.options import Output, Seed

app = typer.Typer()


@app.command()
def trials(
    corpus: Annotated[Path, typer.Argument(help="A folder speaker/[session/]file, a Kaldi data folder, or a table.")],
    output: Output,
    count: Annotated[int, typer.Option(help="The most trials to write.")] = 100_000,
    seed: Seed = 0,
) -> None:
    """Make a balanced trial list from labelled recordings.

    Targets cross sessions and non-targets keep to one sex, where the corpus allows.
    """
    from samevoice import make_trials

    each = len(make_trials(corpus, output, count=count, seed=seed)) // 2
    say(f"Wrote {each:,} target and {each:,} non-target trials to {output}.")
