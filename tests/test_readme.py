import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return [
        body for kind, body in re.findall(r"```(\w*)\n(.*?)```", (ROOT / page).read_text(), re.S) if kind == language
    ]


def test_the_first_command_prints_what_the_readme_shows(cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert cli(*shlex.split(blocks("README.md", "sh")[0].splitlines()[0])[2:]).out == blocks("README.md", "")[0]


@pytest.mark.parametrize(("page", "printed"), [("README.md", "different -2.6"), ("docs/comparing.md", "same ")])
def test_the_python_examples_run(page, printed, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(blocks(page, "python")[0], {})
    assert capsys.readouterr().out.startswith(printed)
