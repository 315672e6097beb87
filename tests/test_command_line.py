"""The `gpuforest` command."""

import re
import runpy
import sys

import pytest

import gpuforest
from gpuforest.command_line import main


def check_report(report, device):
    assert re.search(rf"^Device: +{device}, because \w+", report, re.MULTILINE)
    assert re.search(r"^Fit: +500 trees in \d+\.\d+ s$", report, re.MULTILINE)
    assert float(re.search(r"^Accuracy: +(\S+) on 360 held-out rows$", report, re.MULTILINE)[1]) > 0.96


@pytest.mark.heavy
def test_the_demo_prints_the_device_the_time_and_the_accuracy(device, capsys):
    assert main(["demo", "--device", device]) == 0
    check_report(capsys.readouterr().out, "cpu" if device == "cpu" else r"cuda:\d+")


def test_the_package_runs_as_a_module_and_chooses_its_own_device(monkeypatch, capsys):
    monkeypatch.setattr(gpuforest.devices.Work, "on_cpu", lambda *_: 0)
    monkeypatch.setattr(sys, "argv", ["gpuforest", "demo"])
    with pytest.raises(SystemExit, match=r"^0$"):
        runpy.run_module("gpuforest", run_name="__main__")
    check_report(capsys.readouterr().out, "cpu")


@pytest.mark.parametrize(("name", "cause"), [("tpu", "'auto', 'cpu', 'cuda' or 'cuda:N'"), ("cuda:99", "no GPU can")])
def test_a_device_that_cannot_be_used_gets_a_message_and_no_traceback(name, cause, capsys):
    assert main(["demo", "--device", name]) == 1
    error = capsys.readouterr().err
    assert error.startswith("gpuforest: ") and cause in error


def test_version(capsys):
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["--version"])
    assert capsys.readouterr().out.strip() == gpuforest.__version__


@pytest.mark.parametrize("arguments", [[], ["train"]])
def test_a_missing_or_unknown_command_shows_the_usage(arguments, capsys):
    with pytest.raises(SystemExit, match=r"^2$"):
        main(arguments)
    assert re.search(r"usage: gpuforest .*demo", capsys.readouterr().err)
