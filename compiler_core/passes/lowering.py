"""The passes that lower a graph onto a device, in order."""

from .base import Pass

DEVICE_PASSES: tuple[Pass, ...] = ()
