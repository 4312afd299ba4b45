import os
import shlex
import subprocess
import sys

import numpy as np
import pytest

import echokern as ek
from echokern._cli import main


@pytest.fixture(params=["cpu", "torch:cpu", "cuda"])
def device(request):
    if request.param != "cpu":
        torch = pytest.importorskip("torch")
        torch.set_num_threads(1)  # the test processes already fill the cores
        if request.param == "cuda" and not torch.cuda.is_available():
            pytest.skip("needs a GPU")
    return request.param


@pytest.fixture
def short_pieces(monkeypatch):
    """Cut even a small model's series into pieces, as the CPU does a large one's."""
    for name, value in (("_SHORTEST_PIECE", 64), ("_WORTH_A_PIECE", 0)):
        monkeypatch.setattr(f"echokern._devices.cpu.loops.{name}", value)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def lorenz():
    data = ek.datasets.lorenz63(3000)
    data.flags.writeable = False
    return data


@pytest.fixture(scope="session")
def python():
    """Run code in a new process, and return what it prints."""

    def run(code, **environment):
        done = subprocess.run(
            [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line, check its exit status, and return what it printed."""

    def run(words, status=0):
        monkeypatch.setattr(sys, "argv", ["echokern", *shlex.split(words)])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = capsys.readouterr()
        assert stopped.value.code == status, printed.err
        return printed

    return run
