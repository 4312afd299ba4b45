"""Devices: the few primitives that differ between the CPU and a GPU."""

import re
from functools import cache
from importlib.util import find_spec

from .base import Device


@cache
def get_device(name: str) -> Device:
    if name == "cpu":
        from .cpu.device import Cpu

        return Cpu()
    if not re.fullmatch(r"cuda(:\d+)?|torch:cpu", str(name)):
        raise ValueError(f'device must be "cpu", "cuda", "cuda:N" or "torch:cpu", not {name!r}.')
    if not find_spec("torch"):
        raise ValueError(f"device {name!r} needs PyTorch, which is not installed: pip install torch")
    from .gpu.device import Torch

    return Torch(name.removeprefix("torch:"))
