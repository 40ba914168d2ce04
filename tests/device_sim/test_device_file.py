import re
from dataclasses import replace
from importlib.resources import files

import pytest

from compiler_core.ir import DType
from compiler_core.support.errors import PasslensError
from device_sim import builtin_kernels, device_names, load_device

TOY = (files("device_sim") / "devices" / "toy.toml").read_text(encoding="utf-8")


def test_the_builtin_devices():
    assert device_names() == ["ascend310", "ascend310b1", "ascend310b4", "ascend310p3", "ascend910b", "toy"]
    devices = [load_device(name) for name in device_names()]
    assert [device.name for device in devices] == device_names()
    assert [device.name for device in devices if DType.BFLOAT16 in device.cube.dtypes] == [
        "ascend910b",
        "toy",
    ]
    assert all(device.calibrated_kernels <= {each.label for each in builtin_kernels()} for device in devices)
    assert load_device("ascend310p3").peak_tflops == pytest.approx(8 * 8192 * 1060e6 / 1e12)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_copy_saved_on_windows_is_the_same_device(tmp_path, encoding):
    (tmp_path / "copy.toml").write_bytes(TOY.replace("\n", "\r\n").encode(encoding))
    assert load_device(tmp_path / "copy.toml") == load_device("toy")


def test_a_file_changes_some_keys_of_its_base_and_is_not_calibrated(tmp_path):
    (tmp_path / "wide.toml").write_text('base = "ascend310p3"\n[cube]\ncores = 16\n')
    device, base = load_device(tmp_path / "wide.toml"), load_device("ascend310p3")
    assert (device.name, device.cube, device.memory) == ("wide", replace(base.cube, cores=16), base.memory)
    assert base.calibrated and not device.calibrated
    assert base.accuracy.low < device.accuracy.low == device.accuracy.high < base.accuracy.high


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("l1_kib = 512", "", "cube.l1_kib is missing"),
        ("l1_kib", "l1_kb", "cube.l1_kb is not a known key; did you mean l1_kib?"),
        ("[host]", "[processor]", "processor is not a known key; the keys here are name, "),
        ("clock_mhz = 1000", "clock_mhz = 0", "clock_mhz must be above 0, not 0"),
        ("clock_mhz = 1000", 'clock_mhz = "1 GHz"', "clock_mhz must be a number, not '1 GHz'"),
        ("clock_mhz = 1000", "clock_mhz = nan", "clock_mhz must be a number, not nan"),
        ("clock_mhz = 1000", "clock_mhz = true", "clock_mhz must be a number, not True"),
        ("launch_us = 1", "launch_us = -1", "launch_us must be at least 0, not -1"),
        ("cores = 2", "cores = 2.5", "cube.cores must be a whole number, not 2.5"),
        ("cores = 2", "cores = 1000000", "cube.cores must be at most 4096"),
        ("l2_mib = 2", "l2_mib = 2\nl2_efficiency = 80", "memory.l2_efficiency must be at most 1, not 80"),
        ("separate = true", 'separate = "yes"', "vector.separate must be true or false"),
        (
            '"float16"',
            '"flaot16"',
            "cube.dtypes holds 'flaot16', which is not a dtype; did you mean float16?",
        ),
        ("disabled_rules = []", 'disabled_rules = "a"', "disabled_rules must be a list of strings"),
        ("[host]", "[accuracy]\nhigh = 0.9\n[host]", "accuracy.high must be at least 1, not 0.9"),
        ("[cube]", "[[cube]]", "cube must be a table"),
        ("format = 1", "format = 2", "format is 2, but this version of passlens reads the number 1"),
        ("format = 1", 'base = "tpu"', "base must be one of ascend310, "),
        ("format = 1", "format = ", "is not valid TOML: Invalid value (at line 3"),
        (TOY, "", "the file is empty"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_names_its_file_and_key(tmp_path, old, new, message):
    (tmp_path / "mine.toml").write_text(TOY.replace(old, new, 1))
    with pytest.raises(PasslensError, match=r"mine\.toml.*" + re.escape(message)):
        load_device(tmp_path / "mine.toml")


def test_a_device_that_does_not_exist():
    with pytest.raises(PasslensError, match="did you mean ascend910b"):
        load_device("ascend910")
    with pytest.raises(PasslensError, match=r"cannot read missing\.toml"):
        load_device("missing.toml")


def test_letter_case_does_not_matter(tmp_path):
    text = 'format = 1\nbase = "ascend310p3"\nstreams = 2\ndisabled_rules = ["silu"]\n'
    text += 'calibrated_kernels = ["matmul"]\n[cube]\ndtypes = ["float16"]\n'
    (tmp_path / "chip.toml").write_text(text)
    plain = load_device(tmp_path / "chip.toml")
    (tmp_path / "chip.toml").write_text(text.upper())
    assert load_device(tmp_path / "chip.toml") == plain
