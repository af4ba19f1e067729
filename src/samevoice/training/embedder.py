"""Make a recipe's extractor, and the Backends that may score its embeddings, from the training speakers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from samevoice.arrays import Floats
from samevoice.backend.model import Backend
from samevoice.errors import InputError
from samevoice.extractors.extractor import Extractor
from samevoice.extractors.network import Network, weights_path
from samevoice.formats.output import PathLike
from samevoice.formats.stored import fingerprint
from samevoice.parallel import distribute
from samevoice.training.ivector import train_ivector
from samevoice.training.neural.material import prepare
from samevoice.training.noises import Noises
from samevoice.training.pieces import Degradation, draw_pieces
from samevoice.training.recipe import BackendSettings, Recipe
from samevoice.training.takes import Take, limited


@dataclass(frozen=True)
class Workspace:
    #: An empty folder, removed after the run.
    scratch: Path
    #: Where a network's checkpoints stay between runs. It is made when it is needed.
    checkpoints: Path


def pretrained_extractor(recipe: Recipe, weights: PathLike | None) -> Extractor:
    """The recipe's network, read from `weights` or `SAMEVOICE_WEIGHTS`, or else downloaded."""
    if recipe.pretrained is None:
        raise InputError(f"{recipe.name}: is not a pretrained extractor; choose campplus or resnet34")
    return Extractor.of(recipe.front_end, Network(hub=recipe.pretrained.hub, path=weights_path(weights)))


def train_embedder(
    recipe: Recipe, takes: Sequence[Take], noises: Noises, work: Workspace, seed: int, given: Extractor | None = None
) -> tuple[Extractor, Backend]:
    """The extractor, unless it is `given`, and a Backend trained on all conditions pooled."""
    extractor = given or (_train_network(recipe, takes, noises, work, seed) if recipe.network else None)
    how, takes = recipe.training.fitted_to(takes, np.random.default_rng(seed))
    voices: list[str] = []

    def drawn() -> Iterator[Floats]:
        stage = "Degrading and analysing the training audio"
        for pieces in distribute(_pieces, takes, how, noises, recipe, extractor, seed, description=stage):
            voices.extend(voice for voice, _ in pieces)
            yield from (values for _, values in pieces)

    if extractor is None:
        assert recipe.ivector is not None
        model, vectors = train_ivector(drawn(), recipe.front_end.dim, recipe.ivector, work.scratch)
        extractor = Extractor.of(recipe.front_end, model)
    else:
        vectors = np.array(list(drawn()))
    return extractor, replace(_backend(vectors, voices, recipe.backend), fingerprint=extractor.fingerprint)


def _pieces(
    take: Take, how: Degradation, noises: Noises, recipe: Recipe, extractor: Extractor | None, seed: int
) -> list[tuple[str, Floats]]:
    """Each piece's voice, and its embedding or, with no extractor yet, its frames."""
    return [
        (
            f"{piece.speed} {take.speaker}",
            extractor.embed([piece.analysis.frames])[0] if extractor else piece.analysis.frames.astype(np.float16),
        )
        for piece in draw_pieces(take, how, noises, recipe.front_end, seed)
    ]


def _backend(vectors: Floats, voices: list[str], settings: BackendSettings) -> Backend:
    if len(set(voices)) < 2:
        raise InputError("has speech of under two training speakers; add speakers")
    lda_dim = settings.lda_dim and min(settings.lda_dim, len(set(voices)) - 1, vectors.shape[1])
    fit = partial(Backend.fit, vectors, voices, lda_dim=lda_dim, scoring=settings.scoring)
    if settings.scoring == "cosine":
        return fit()
    rank = settings.plda_rank and min(settings.plda_rank, lda_dim or vectors.shape[1])
    return fit(plda_rank=rank, smoothing=settings.smoothing)


def _train_network(recipe: Recipe, takes: Sequence[Take], noises: Noises, work: Workspace, seed: int) -> Extractor:
    try:
        from samevoice.training.neural.export import exported
        from samevoice.training.neural.trainer import train_network
    except ImportError as error:
        raise InputError(
            f'training a network needs {error.name}; in the checkout, run pip install ".[neural-training]"'
        ) from error
    settings, front_end = recipe.network, recipe.front_end
    assert settings is not None
    if front_end.dim != front_end.n_bands or front_end.n_cepstra or front_end.n_bands % 8:
        raise InputError('a network needs log bands in a multiple of 8; start the recipe with base = "compact"')
    takes = limited(takes, settings.max_hours, np.random.default_rng(seed))
    # Checkpoints are shared only by runs that differ in nothing but their length.
    audio = [(take.speaker, part.id, take.duration_s) for take in takes for part in take.parts]
    sounds = {kind: [float(noise.energy_before[-1]) for noise in loaded] for kind, loaded in noises.items()}
    key = fingerprint([replace(settings, steady_steps=0, settling_steps=1), front_end, audio, sounds, seed])
    folder = work.checkpoints / key[:16]
    folder.mkdir(parents=True, exist_ok=True)
    material = partial(prepare, takes, noises, front_end, settings.speeds, work.scratch)
    return Extractor.of(
        front_end, exported(train_network(material, front_end, settings, folder, seed), front_end.n_bands)
    )
