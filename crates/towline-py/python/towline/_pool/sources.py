"""The source code that workers get: their own program, and the caller's modules."""

import functools
import pkgutil
import sys
import sysconfig
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

import cloudpickle  # type: ignore[import-untyped]

from . import remote
from .remote.importer import Source

GREETING = b"towline pool on "
PYTHON = f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"
# Any Python 3 can run this far enough to tell its version. With -u, the output of C code is not held back.
ARGUMENTS = [
    "-uc",
    f"import sys; print('{GREETING.decode()}%s %d.%d' % (sys.implementation.name, *sys.version_info[:2])); "
    "exec(sys.stdin.buffer.read(int(sys.stdin.buffer.readline() or 0)), {'__name__': '_towline_importer'})",
]
# Not a name under `towline`, which a call may want to import from the image.
REMOTE_PACKAGE = "_towline_pool"


@functools.cache
def program() -> bytes:
    """Give what the command of `ARGUMENTS` reads from its stdin."""
    sources = _package_sources(cloudpickle, "cloudpickle") | _package_sources(remote, REMOTE_PACKAGE)
    _, importer, _ = sources.pop(f"{REMOTE_PACKAGE}.importer")
    text = f"{importer}\nstart({REMOTE_PACKAGE!r}, {sources!r})\n".encode()
    return b"%d\n%s" % (len(text), text)


def _package_sources(package: ModuleType, name: str) -> dict[str, Source]:
    sources: dict[str, Source] = {}
    for suffix in ("", *(f".{module.name}" for module in pkgutil.iter_modules(package.__path__))):
        if spec := _find(package.__name__ + suffix):
            sources[name + suffix] = (spec.origin, _read(spec), None if suffix else [])
    return sources


def own_module(name: str) -> Source | None:
    """Give a module's source, unless it is compiled, installed, or part of the standard library."""
    try:
        spec = _find(name)
        if spec is None:
            return None
        folders = None if spec.submodule_search_locations is None else list(spec.submodule_search_locations)
        if spec.origin is None:
            return (None, "", folders) if folders and not all(map(_is_installed, folders)) else None
        if not spec.origin.endswith(".py") or _is_installed(spec.origin):
            return None
        return spec.origin, _read(spec), folders
    except Exception:
        # The import then fails in the worker, which costs only the call that wanted it.
        return None


def _find(name: str) -> ModuleSpec | None:
    """Unlike `importlib.util.find_spec`, this never runs a parent package in the caller."""
    spec: ModuleSpec | None = getattr(sys.modules.get(name), "__spec__", None)
    if spec:
        return spec
    parent, _, last = name.rpartition(".")
    if not parent:
        return next(filter(None, (finder.find_spec(name, None) for finder in sys.meta_path)), None)
    package = _find(parent)
    if package is None or not package.submodule_search_locations:
        return None
    # With the full name, a namespace package would look for its parent in `sys.modules`.
    folders = list(package.submodule_search_locations)
    spec = PathFinder.find_spec(last, folders)
    if spec and spec.origin is None:
        spec.submodule_search_locations = [str(Path(folder, last)) for folder in folders]
    return spec


def _read(spec: ModuleSpec) -> str:
    # A loader can also read from a zip file.
    read = getattr(spec.loader, "get_data", lambda file: Path(file).read_bytes())
    return decode_source(read(spec.origin))


def _is_installed(file: str) -> bool:
    path = Path(file)
    is_in_site = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_in_site or path.is_relative_to(sysconfig.get_path("stdlib"))
