"""Imports modules whose source the caller has. It is the first code that a worker gets, and loads the rest."""

import linecache
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

# A module's file, its text, and its folders if it is a package. A namespace package has no file.
Source = tuple[str | None, str, list[str] | None]


class Importer:
    """A finder and loader for `sys.meta_path`. `ask` gets a module from the caller, if it is one of their own."""

    def __init__(self, sources: dict[str, Source]) -> None:
        self.ask: Callable[[str], Source | None] | None = None
        self._sources = sources

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Find one of the caller's modules, and leave any other to the image."""
        source = self._sources.get(name) or self._fetch(name)
        if source is None:
            return None
        file, _, folders = source
        in_image = PathFinder.find_spec(name, path) if folders is not None else None
        if file is None and in_image:
            return in_image
        spec = ModuleSpec(name, self, origin=file)  # type: ignore[arg-type]  # importlib.abc is slow to import.
        spec.has_location = file is not None
        if folders is not None:
            # The image may have the compiled parts of the package, which are not sent.
            spec.submodule_search_locations = [*(in_image and in_image.submodule_search_locations or ()), *folders]
        return spec

    def _fetch(self, name: str) -> Source | None:
        parent = name.rpartition(".")[0]
        could_be_own = parent in self._sources if parent else name not in sys.stdlib_module_names
        source = self.ask(name) if self.ask and could_be_own else None
        if source:
            self._sources[name] = source
        return source

    def create_module(self, spec: ModuleSpec) -> None:
        """Leave it to Python to make the module."""

    def exec_module(self, module: ModuleType) -> None:
        """Run a module's source."""
        file, text, _ = self._sources[module.__name__]
        if file:
            # Tracebacks then show these lines, whatever the image has at that path.
            linecache.cache[file] = (len(text), None, [f"{line}\n" for line in text.split("\n")], file)
            exec(compile(text, file, "exec", dont_inherit=True), vars(module))


def start(package: str, sources: dict[str, Source]) -> None:
    """Run the supervisor, given the sources of cloudpickle and of this package."""
    importer = Importer(sources)
    sys.meta_path.insert(0, importer)
    __import__(f"{package}.supervisor", fromlist=["main"]).main(importer)
