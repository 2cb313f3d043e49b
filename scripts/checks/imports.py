"""Checks that imports run one way: between sibling modules at every level, and between files.

It reads paths, not types, so it does not see a call of a method that another file adds to a type.
"""

import sys
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from rust_modules import Module, read_crate

CRATES = Path(__file__).resolve().parents[2] / "crates"
LINES_SHOWN = 3

# For each importer and each thing that it imports, the files and lines that do so.
Graph = defaultdict[str, dict[str, set[tuple[Path, int]]]]


def import_graphs(root: Module, crate: Path) -> dict[str, Graph]:
    siblings: Graph = defaultdict(dict)
    files: Graph = defaultdict(dict)
    for module in root.with_descendants():
        for mention in module.mentions:
            target = module.resolve(mention.path)
            if target is None:
                continue
            place = (module.file, mention.line)
            if pair := sibling_ancestors(module, target):
                siblings[pair[0]].setdefault(pair[1], set()).add(place)
            is_descendant = target.path[: len(module.path)] == module.path
            if target.file != module.file and not (mention.is_reexport and is_descendant):
                importer = str(module.file.relative_to(crate))
                files[importer].setdefault(str(target.file.relative_to(crate)), set()).add(place)
    return {"modules": siblings, "files": files}


def sibling_ancestors(one: Module, other: Module) -> tuple[str, str] | None:
    """The two siblings that hold these modules, unless one of them holds the other."""
    for length, (name, other_name) in enumerate(zip(one.path, other.path, strict=False), start=1):
        if name != other_name:
            return "::".join(one.path[:length]), "::".join(other.path[:length])
    return None


def shortest_paths(graph: Graph, start: str) -> dict[str, list[str]]:
    """The way to all that `start` reaches, which includes itself only if it is in a circle."""
    paths: dict[str, list[str]] = {}
    queue = deque([[start]])
    while queue:
        path = queue.popleft()
        for name in sorted(graph.get(path[-1], {})):
            if name not in paths:
                paths[name] = [*path, name]
                queue.append(paths[name])
    return paths


def circles(graph: Graph) -> Iterator[tuple[list[str], list[str]]]:
    """Each group whose members all reach each other, with its shortest circle."""
    paths = {name: shortest_paths(graph, name) for name in graph}
    for name in sorted(paths):
        group = sorted(other for other in paths[name] if name in paths.get(other, {}))
        if group and name == group[0]:
            yield group, min((paths[member][member] for member in group), key=len)


def check(crate: Path) -> list[str]:
    """The report of a crate's circles, which is empty if it has none."""
    report = []
    for root_file in (*crate.glob("src/lib.rs"), *crate.glob("src/main.rs"), *crate.glob("src/bin/*.rs")):
        for kind, graph in import_graphs(read_crate(root_file), crate).items():
            for group, circle in circles(graph):
                report.append(f"{crate.name}: {len(group)} {kind} import each other: {', '.join(group)}")
                report.append(f"  the shortest circle is {' -> '.join(circle)}")
                for importer, imported in pairwise(circle):
                    for file, line in sorted(graph[importer][imported])[:LINES_SHOWN]:
                        text = file.read_text().split("\n")[line - 1].strip()
                        report.append(f"    {file.relative_to(crate)}:{line}: {text}")
    return report


def main(names: list[str]) -> int:
    crates = [CRATES / Path(name).name for name in names] or sorted(CRATES.iterdir())
    exit_code = 0
    for crate in crates:
        if not (crate / "src").is_dir():
            print(f"error: there is no crate at {crate}", file=sys.stderr)
            return 2
        if report := check(crate):
            print("\n".join(report))
            exit_code = 1
    return exit_code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
