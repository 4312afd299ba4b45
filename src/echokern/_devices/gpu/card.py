"""What a Triton kernel needs of the device that it runs on."""

from contextlib import AbstractContextManager
from typing import Any, Protocol

from ..base import Device


class Card(Device, Protocol):
    place: Any  # a `torch.device`

    def launching(self) -> AbstractContextManager[None]:
        """The context to launch a kernel in."""
