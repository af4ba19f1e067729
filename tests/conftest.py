import json
import os
from dataclasses import dataclass
from pathlib import Path

import hypothesis
import pytest

from samevoice.cli.main import run

hypothesis.settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
hypothesis.settings.load_profile("quick")


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status in (0, 1), self.err
        return json.loads(self.out)

    def refused(self, *words):
        """Whether the command stopped with status 2 and one line that holds all of `words`."""
        return self.status == 2 and self.err.count("\n") == 1 and all(str(word) in self.err for word in words)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a samevoice command in this process."""
    for name in [name for name in os.environ if name.startswith("SAMEVOICE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr("samevoice.cli.console.ProgressDisplay.LOG_EVERY_S", float("inf"))

    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return call


REFERENCE_DATA = os.environ.get("SAMEVOICE_TEST_DATA", "")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of third-party samples with known answers, which is not part of the repository."""
    if not REFERENCE_DATA:
        pytest.skip("set SAMEVOICE_TEST_DATA to a folder of reference data")
    return Path(REFERENCE_DATA)
