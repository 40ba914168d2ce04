"""Every file that we write is whole or as it was, also when the disk fills up or two write at once."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

import passlens
from compiler_core.onnx import export
from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import atomic_path

resource = pytest.importorskip("resource")

COMMANDS = [
    "compile two_layer_mlp --dump .",
    "run two_layer_mlp -o out.npz",
    "run two_layer_mlp --no-assertions -o out.npz",
    "export two_layer_mlp -o out.onnx",
    "export two_layer_mlp -o out.onnxtxt",
    "simulate two_layer_mlp --trace out.json",
    "simulate two_layer_mlp --csv out.csv",
    "allocate ../buffers.csv -o out.csv",
    "report two_layer_mlp -o out.html",
    "tune two_layer_mlp --seconds 0.1 -o out.json",
    "triage two_layer_mlp --write-keep-dtype out.txt",
]


@contextmanager
def disk_full_after(nbytes):
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True  # half a .pyc would outlast the test
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (nbytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        sys.dont_write_bytecode = before


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_full_disk_leaves_the_old_file_and_no_draft(command, tmp_path, monkeypatch, cli):
    (tmp_path / "buffers.csv").write_text("id,lower,upper,size\na,0,2,64\nb,1,3,64\n")
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    assert cli(command)[0] == 0
    written = contents(folder)
    assert written and all(len(data) > 8 for data in written.values())
    with disk_full_after(8):
        _, _, error = cli(command)
    assert "cannot write" in error
    assert contents(folder) == written


def test_a_reduced_case_is_whole_or_absent_wherever_the_disk_fills_up(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    assert cli("triage broken_edge --reduce whole")[0] == 1
    sizes = sorted(map(len, contents(tmp_path / "whole").values()))
    assert len(sizes) > 1
    for size in sizes:
        with disk_full_after(size - 1):
            status, out, err = cli("triage broken_edge --reduce new/case")
        assert status == 1
        assert "cannot write" in err and "invalid" in out
        assert [path.name for path in tmp_path.iterdir()] == ["whole"]


def test_a_model_and_its_file_of_weights_are_replaced_together(tmp_path, monkeypatch):
    monkeypatch.setattr(export, "INLINE_BYTES", 0)
    passlens.compile("two_layer_mlp").export(tmp_path / "m.onnx")
    written = contents(tmp_path)
    assert set(written) == {"m.onnx", "m.onnx.data"}

    def fail(path, data):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail)  # the model is written after its weights
    with pytest.raises(PasslensError, match="no space left"):
        passlens.compile("conv_bn_relu").export(tmp_path / "m.onnx")
    assert contents(tmp_path) == written


def test_threads_that_write_one_path_do_not_mix_their_bytes(tmp_path):
    halfway = threading.Barrier(4)

    def write(letter):
        with atomic_path(tmp_path / "out") as draft, draft.open("ab", buffering=0) as file:
            file.write(letter)
            halfway.wait()
            file.write(letter)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, [b"a", b"b", b"c", b"d"]))
    assert contents(tmp_path) in [{"out": text} for text in (b"aa", b"bb", b"cc", b"dd")]


def test_a_private_file_with_the_longest_name_stays_private(tmp_path):
    (path := tmp_path / ("n" * 255)).touch(0o600)
    with atomic_path(path) as draft:
        draft.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
