"""The import check, on small crates."""

from pathlib import Path

import pytest
from imports import check

A_USES_B = {"lib": "mod a; mod b; pub use a::A;", "a": "use crate::b::B; pub struct A;"}


def report(crate: Path, files: dict[str, str]) -> str:
    for name, text in files.items():
        path = crate / "src" / f"{name}.rs"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return "\n".join(check(crate))


@pytest.mark.parametrize(
    "code",
    [
        "use crate::a::A;",
        "use super::{a::{self as other}};",
        "use crate::a::*;",
        "pub use crate::a::A;",
        "use crate::A;",
        "use crate::*; fn f(_: A) {}",
        "fn f() { let _ = ('\"', crate::a::A, '\"'); }",
        "macro_rules! m { () => { $crate::A } }",
        "mod inner { use super::super::A; }",
        "#[cfg(test)] mod tests {} use crate::A;",
        "struct S { #[cfg(test)] x: u8, a: crate::A }",
        "#[cfg(not(test))] use crate::A;",
    ],
)
def test_a_circle_is_found_and_its_lines_are_shown(tmp_path: Path, code: str) -> None:
    found = report(tmp_path, {**A_USES_B, "b": f"pub struct B;\n{code}"})
    assert "a -> b -> a" in found
    assert "src/a.rs:1: use crate::b::B;" in found
    assert f"src/b.rs:2: {code}" in found


@pytest.mark.parametrize(
    "code",
    [
        "/// See [`crate::A`].",
        'const TEXT: &str = r#"" crate::A "#;',
        "#[cfg(test)] mod tests { use crate::A; }",
        '#[cfg(all(test, feature = "x"))] fn f<T, U>() { crate::A; }',
        "use other::a::A;",
        "use other::other;",
    ],
)
def test_comments_strings_tests_and_other_crates_are_no_imports(tmp_path: Path, code: str) -> None:
    assert report(tmp_path, {**A_USES_B, "b": f"pub struct B;\n{code}"}) == ""


def test_folders_are_in_a_circle_even_if_no_files_are(tmp_path: Path) -> None:
    files = {
        "lib": "mod top;",
        "top/mod": "mod a; mod b;",
        "top/a/mod": "mod high; mod low; pub use low::Low;",
        "top/a/high": "use crate::top::b::B;",
        "top/a/low": "pub struct Low;",
        "top/b": "use super::a::Low; pub struct B;",
    }
    found = report(tmp_path, files)
    assert "top::a -> top::b -> top::a" in found
    assert "files import each other" not in found


def test_a_parent_imports_a_child_only_if_it_uses_it(tmp_path: Path) -> None:
    parent = "mod child; pub use child::Child; pub struct Parent;"
    files = {"lib": parent, "child": "use super::Parent; pub struct Child;"}
    assert report(tmp_path, files) == ""
    assert "src/child.rs -> src/lib.rs -> src/child.rs" in report(tmp_path, {"lib": parent + "fn f(_: Child) {}"})


def test_the_shortest_circle_is_the_one_shown(tmp_path: Path) -> None:
    files = {"lib": "mod a; mod b; mod c;", "a": "use crate::b;", "b": "use crate::c;", "c": "use crate::{a, b};"}
    assert "the shortest circle is b -> c -> b" in report(tmp_path, files)
