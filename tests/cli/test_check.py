import io
import sys

import pytest
from helpers import record, write_lines

from sgg.cli import main


@pytest.mark.parametrize(("encoding", "shown"), [("cp1252", "é\\u732b"), ("ascii", "\\xe9\\u732b")])
def test_a_terminal_without_a_label_s_letters_gets_escapes(tmp_path, monkeypatch, encoding, shown):
    source = write_lines(tmp_path / "a.jsonl", [record("a", [("é猫", [1, 1, 5, 5])])])
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), encoding))
    assert main(["check", str(source), "--skip-photos"]) == 0
    assert shown in written.getvalue().decode(encoding)
