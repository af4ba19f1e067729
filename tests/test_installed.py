"""What an installation needs and the development environment would hide."""

import ast
import errno
import os
import re
import sys
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import huggingface_hub
import pytest

from samevoice import InputError
from samevoice.extractors.hub import HubFile

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))


def imported(folder):
    """The other people's packages that the modules in `folder` import."""
    nodes = [node for file in (ROOT / folder).rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))]
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    return {module.partition(".")[0] for module in modules} - {*sys.stdlib_module_names, "samevoice"}


def test_the_dependencies_are_exactly_what_the_source_imports():
    lists = [PROJECT["project"]["dependencies"], *PROJECT["project"]["optional-dependencies"].values()]
    declared = {re.match(r"[\w-]+", line)[0].replace("-", "_") for lines in lists for line in lines}
    assert imported("src") == declared | {"dask"}  # `distributed` pins its own


def test_the_lock_names_only_the_public_index():
    places = re.findall(r'\b(?:url|registry|path|directory|git) = "(.*?)"', (ROOT / "uv.lock").read_text("utf-8"))
    assert {urlsplit(place).netloc for place in places} == {"pypi.org", "files.pythonhosted.org"}


@pytest.mark.parametrize(
    ("number", "words"),
    [(errno.EROFS, "HF_HOME"), (errno.ENOSPC, "HF_HOME"), (errno.ECONNREFUSED, "could not be reached")],
)
def test_a_cache_that_cannot_be_written_is_not_blamed_on_the_network(monkeypatch, number, words):
    def fetch(*_, **__):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fetch)
    with pytest.raises(InputError, match=words):
        HubFile("someone/models", "n.onnx").download()
