"""Runs the memoized functions of mops (`thds.mops`) as Towline's jobs. It needs the extra `towline[mops]`."""

from ._shim import shim

__all__ = ["shim"]
