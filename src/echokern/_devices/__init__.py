"""Devices: the few primitives that differ between the CPU and a GPU."""

from functools import cache

from .base import Device


@cache
def get_device(name: str) -> Device:
    if name != "cpu":
        raise ValueError(f'device must be "cpu", not {name!r}.')
    from .cpu.device import Cpu

    return Cpu()
