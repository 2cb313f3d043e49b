"""Reads a crate's module tree from its source, and finds where a path is defined. Test code is left out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

TOKEN = re.compile(
    r"""(?P<comment> //[^\n]* | /\*.*?\*/ )
      | [bc]?r(?P<hashes>\#*)".*?"(?P=hashes)
      | "(?:\\.|[^"\\])*"
      | '(?:\\.[^']*|[^'\\])'
      | '?\w+ | :: | -> | => | \S""",
    re.VERBOSE | re.DOTALL,
)
TEST_ONLY = re.compile(r"#\[cfg\((test|all\((?:[^()]*,)?test(?:,.*)?\))\)\]")
DEFINING_WORDS = {"const", "enum", "fn", "static", "struct", "trait", "type", "union"}
ITEM_WORDS = DEFINING_WORDS | {"impl", "let", "mod", "use"}
OPENING = {"(", "[", "{"}
CLOSING = {")", "]", "}"}

Names = tuple[str, ...]


@dataclass(frozen=True)
class Mention:
    """A path in a `use` or in code."""

    path: Names
    line: int
    is_reexport: bool = False


@dataclass(eq=False)
class Module:
    path: Names
    file: Path
    parent: "Module | None" = None
    children: dict[str, "Module"] = field(default_factory=dict)
    defined: set[str] = field(default_factory=set)
    imported: dict[str, Names] = field(default_factory=dict)
    globs: list[Names] = field(default_factory=list)
    mentions: list[Mention] = field(default_factory=list)

    def root(self) -> "Module":
        return self.parent.root() if self.parent else self

    def with_descendants(self) -> Iterator["Module"]:
        yield self
        for child in self.children.values():
            yield from child.with_descendants()

    def resolve(self, path: Names, tried: frozenset[tuple["Module", str]] = frozenset()) -> "Module | None":
        """The module that defines what `path` means here, if that is in this crate."""
        if not path:
            return self
        first, rest = path[0], path[1:]
        if first == "crate":
            return self.root().resolve(rest, tried)
        if first == "self":
            return self.resolve(rest, tried)
        if first == "super":
            return self.parent.resolve(rest, tried) if self.parent else None
        # A function may share its name with a module, and only the module can have more after it.
        if first in self.children and (rest or first not in self.defined | self.imported.keys()):
            child = self.children[first]
            return child.resolve(rest, tried) or child
        if first in self.defined:
            return self
        # Imports can lead back to themselves, as `use name::name` does.
        if (self, first) in tried:
            return None
        tried |= {(self, first)}
        if first in self.imported:
            return self.resolve(self.imported[first] + rest, tried)
        for glob in self.globs:
            source = self.resolve(glob, tried)
            if source and (found := source.resolve(path, tried)):
                return found
        return None


def read_crate(root_file: Path) -> Module:
    """The tree that starts at a `lib.rs` or `main.rs`."""
    root = Module((), root_file)
    _Parser(root_file).read_items(root, root_file.parent)
    return root


class _Parser:
    def __init__(self, file: Path) -> None:
        self.tokens: list[str] = []
        self.lines: list[int] = []
        self.position = 0
        text = file.read_text()
        line = 1
        counted = 0
        for match in TOKEN.finditer(text):
            line += text.count("\n", counted, match.start())
            counted = match.start()
            if not match["comment"]:
                self.tokens.append(match[0])
                self.lines.append(line)

    def peek(self, offset: int = 0) -> str:
        index = self.position + offset
        return self.tokens[index] if 0 <= index < len(self.tokens) else ""

    def take(self) -> str:
        self.position += 1
        return self.peek(-1)

    def take_group(self) -> str:
        """One token, or all from an opening bracket to the one that closes it."""
        text = self.take()
        if text in OPENING:
            while self.peek() and self.peek() not in CLOSING:
                text += self.take_group()
            text += self.take()
        return text

    def read_items(self, module: Module, folder: Path) -> None:
        """Reads to the end of the file, or of an inline module. `folder` has the files of its children."""
        depth = 0
        is_public = False
        child_file = None
        while token := self.peek():
            if token == "#" and self.peek(1) == "[":
                attribute = self.take() + self.take_group()
                if TEST_ONLY.fullmatch(attribute):
                    self.skip_item()
                elif attribute.startswith("#[path="):
                    child_file = module.file.parent / attribute.split('"')[1]
                continue
            if token == "pub":
                is_public = True
                self.take()
                if self.peek() == "(" and self.peek(1) in ("crate", "super", "self", "in"):
                    self.take_group()
                continue
            if token == "use" and self.peek(1) != "<":
                self.take()
                self.read_use(module, (), is_public)
            elif token == "mod" and self.peek(2) in (";", "{"):
                self.read_child(module, folder, child_file)
            elif token.isidentifier():
                is_definition = self.peek(-1) in DEFINING_WORDS or self.peek(-2) == "macro_rules"
                if not is_definition:
                    self.read_path(module)
                elif depth == 0:
                    module.defined.add(self.take())
                else:
                    self.take()
            else:
                self.take()
                depth += (token in OPENING) - (token in CLOSING)
                if depth < 0:
                    return
            is_public = False
            child_file = None

    def skip_item(self) -> None:
        """Skips what an attribute applies to: an item, a statement, a field or a variant."""
        endings = {";", ","}
        while self.peek() and self.peek() not in CLOSING:
            group = self.take_group()
            if group in ITEM_WORDS:
                endings = {";"}
            if group in endings or group.startswith("{"):
                return

    def read_child(self, module: Module, folder: Path, file: Path | None) -> None:
        self.take()
        name = self.take()
        child = Module((*module.path, name), module.file, module)
        module.children[name] = child
        if self.take() == "{":
            self.read_items(child, folder / name)
            return
        beside = folder / f"{name}.rs"
        child.file = file or (beside if beside.exists() else folder / name / "mod.rs")
        _Parser(child.file).read_items(child, file.parent if file else folder / name)

    def read_use(self, module: Module, path: Names, is_public: bool) -> None:
        line = self.lines[self.position]
        while self.peek() not in ("", "{", "}", ",", ";", "as"):
            token = self.take()
            if token not in ("::", "$", "self"):
                path += (token,)
        if self.peek() == "{":
            self.take()
            while self.peek() not in ("", "}"):
                self.read_use(module, path, is_public)
                if self.peek() == ",":
                    self.take()
            self.take()
            return
        name = path[-1]
        if self.peek() == "as":
            self.take()
            name = self.take()
        if name == "*":
            path = path[:-1]
            module.globs.append(path)
        else:
            module.imported[name] = path
        module.mentions.append(Mention(path, line, is_public))

    def read_path(self, module: Module) -> None:
        line = self.lines[self.position]
        is_member = self.peek(-1) == "::" or (self.peek(-1) == "." and self.peek(-2) != ".")
        path = [self.take()]
        while self.peek() == "::" and self.peek(1).isidentifier():
            self.take()
            path.append(self.take())
        # Any other single word is a variable or a keyword.
        is_item = len(path) > 1 or path[0][0].isupper() or self.peek() in ("(", "!", "::")
        if is_item and not is_member:
            module.mentions.append(Mention(tuple(path), line))
