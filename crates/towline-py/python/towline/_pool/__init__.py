"""`towline.Pool`. The modules of `remote` run in the workers, and the others in the caller."""

from .pool import Pool

__all__ = ["Pool"]
