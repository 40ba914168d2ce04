"""Follows docs/guide.md from top to bottom: saves its files, and runs its commands and its Python."""

import re
import shlex
from pathlib import Path

import pytest

from passlens.cli import main
from passlens.server import serving as server
from tests.helpers.paths import ROOT

GUIDE = (ROOT / "docs" / "guide.md").read_text(encoding="utf-8")
BLOCK = re.compile(r"(?:Save this as `([^`]+)`:\n\n)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("level", GUIDE.split("\n## ")[1:], ids=lambda level: level[0])
def test_a_level_can_be_followed(level, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(server, "serve", lambda compilation, *others: compilation.simulate())  # it would wait
    names = {"passlens": __import__("passlens")}
    blocks = BLOCK.findall(level)
    assert blocks
    for file, language, text in blocks:
        if file:
            Path(file).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(text, names)
        else:
            for line in text.splitlines():
                with pytest.raises(SystemExit) as ended:
                    main(shlex.split(line, comments=True)[1:])
                assert not ended.value.code, line
    assert "no-effect" not in "".join(capsys.readouterr())
