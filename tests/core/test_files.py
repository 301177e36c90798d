import os
import signal
import subprocess
import sys

import pytest
from helpers import ROOT

from sgg.core import partial_files
from sgg.core.files import atomic_file, write_bytes

KILLED_WHILE_WRITING = """
import os, sys
from sgg.core.files import atomic_file
if sys.argv[1] == "named":
    vars(os).pop("O_TMPFILE", None)
with atomic_file(sys.argv[2]) as file:
    file.write(b"half")
    os.kill(os.getpid(), int(sys.argv[3]))
"""


@pytest.mark.parametrize("kind", ["nameless", "named"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_command_leaves_no_partial_file(tmp_path, monkeypatch, kind, number):
    (out := tmp_path / "out").mkdir()
    (out / "file").write_text("old")
    command = [sys.executable, "-c", KILLED_WHILE_WRITING, kind, out / "file", str(int(number))]
    assert subprocess.run(command, cwd=ROOT).returncode == -number
    assert (out / "file").read_text() == "old"
    if number == signal.SIGKILL and (kind == "named" or sys.platform != "linux"):
        assert len(os.listdir(out)) == 2
        monkeypatch.setattr(partial_files, "SETTLED_SECONDS", -1)
        write_bytes(out / "file", b"new")
    assert os.listdir(out) == ["file"]


def test_a_file_that_is_still_being_written_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    monkeypatch.setattr(partial_files, "SETTLED_SECONDS", -1)
    with atomic_file(tmp_path / "slow") as file:
        partial_files._remove_abandoned.cache_clear()
        write_bytes(tmp_path / "quick", b"1")
        file.write(b"2")
    assert (tmp_path / "slow").read_bytes() == b"2"
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
