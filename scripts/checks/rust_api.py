"""Writes the Rust test of the public API, from rustdoc's JSON. It runs only when a release is recorded."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

Json = dict[str, Any]

HEADER = "// The public Rust API of the last release. `scripts/check-release --record` writes this file.\n"
# Users cannot name these traits, or the type that they take.
UNNAMEABLE = re.compile(r"Freeze|StructuralPartialEq|UnsafeUnpin|Layered|From<(Input|Session)Error>")
VARIANT_CASES: dict[str, Callable[[str], str]] = {"": str, "lowercase": str.lower}
FIELD_CASES: dict[str, Callable[[str], str]] = {
    "": str,
    "camelCase": lambda name: re.sub(r"_(\w)", lambda match: match[1].upper(), name),
    "kebab-case": lambda name: name.replace("_", "-"),
}


def type_text(type_: Json | None) -> str:
    if type_ is None:
        return "()"
    [(kind, inner)] = type_.items()
    match kind:
        case "primitive" | "generic":
            return str(inner)
        case "resolved_path":
            return path_text(inner)
        case "borrowed_ref":
            lifetime = f"{inner['lifetime']} " if inner["lifetime"] else ""
            return f"&{lifetime}{'mut ' if inner['is_mutable'] else ''}{type_text(inner['type'])}"
        case "slice":
            return f"[{type_text(inner)}]"
        case "tuple":
            return f"({', '.join(map(type_text, inner))})"
        case "impl_trait":
            return "impl " + " + ".join(map(bound_text, inner))
        case "dyn_trait":
            return "dyn " + " + ".join(trait_text(each["trait"]) for each in inner["traits"])
    raise NotImplementedError(f"a type of the kind {kind}")


def path_text(path: Json) -> str:
    name: str = path["path"].split("::")[-1]
    arguments = path["args"] or {}
    if call := arguments.get("parenthesized"):
        output = f" -> {type_text(call['output'])}" if call["output"] else ""
        return f"{name}({', '.join(map(type_text, call['inputs']))}){output}"
    angled = arguments.get("angle_bracketed", {"args": [], "constraints": []})
    texts = [each.get("lifetime") or type_text(each["type"]) for each in angled["args"]]
    texts += [f"{each['name']} = {type_text(each['binding']['equality']['type'])}" for each in angled["constraints"]]
    if name == "Result" and len(texts) == 1:
        texts.append("Error")
    return f"{name}<{', '.join(texts)}>" if texts else name


def trait_text(path: Json) -> str:
    text = path_text(path)
    return {"Error": "std::error::Error", "Deserialize<'de>": "DeserializeOwned"}.get(text, text)


def bound_text(bound: Json) -> str:
    if "use" in bound:
        return f"use<{', '.join(name for each in bound['use'] for name in each.values())}>"
    return bound.get("outlives") or trait_text(bound["trait_bound"]["trait"])


def serde_setting(item: Json, setting: str) -> str:
    attributes = " ".join(each.get("other", "") for each in item["attrs"] if isinstance(each, dict))
    match = re.search(rf'\b{setting}\s*=\s*"([^"]*)"', attributes)
    return match[1] if match else ""


class Item:
    """One item that the crate exports."""

    def __init__(self, item: Json, index: dict[str, Json]) -> None:
        self.item = item
        self.index = index
        self.name: str = item["name"]
        [(self.kind, self.inner)] = item["inner"].items()
        if self.kind not in ("struct", "enum", "type_alias"):
            raise NotImplementedError(f"{self.name} is a {self.kind}")
        lifetimes = [parameter["name"] for parameter in self.inner["generics"]["params"]]
        self.type = f"{self.name}<{', '.join(lifetimes)}>" if lifetimes else self.name
        self.impls = [each["inner"]["impl"] for each in self.look_up(self.inner.get("impls", []))]
        has_private_fields = self.kind == "struct" and self.inner["kind"]["plain"]["has_stripped_fields"]
        if self.kind != "type_alias" and "non_exhaustive" not in item["attrs"] and not has_private_fields:
            raise ValueError(f"{self.name} needs #[non_exhaustive], or a new field or variant will break its users")

    def look_up(self, ids: list[int]) -> list[Json]:
        return [self.index[str(number)] for number in ids]

    def fields(self) -> list[Json]:
        return self.look_up(self.inner["kind"]["plain"]["fields"]) if self.kind == "struct" else []

    def variants(self) -> list[Json]:
        return self.look_up(self.inner.get("variants", []))

    def traits(self) -> list[str]:
        texts = []
        for impl in self.impls:
            is_own = impl["for"].get("resolved_path", {}).get("id") == self.item["id"]
            if impl["trait"] and is_own and not impl["blanket_impl"] and not impl["is_negative"]:
                text = trait_text(impl["trait"]).replace("'_", "'a")
                for member in self.look_up(impl["items"]):
                    if associated := member["inner"].get("assoc_type"):
                        text += f"<{member['name']} = {type_text(associated['type'])}>"
                texts.append(text)
        return sorted(text for text in texts if not UNNAMEABLE.fullmatch(text))

    def functions(self) -> Iterator[str]:
        members = [member for impl in self.impls if not impl["trait"] for member in self.look_up(impl["items"])]
        for member in members:
            function = member["inner"]["function"]
            inputs = [f"{name}: {type_text(type_)}" for name, type_ in function["sig"]["inputs"]]
            output = type_text(function["sig"]["output"])
            if function["header"]["is_async"]:
                output = f"impl Future<Output = {output}> + Send"
                # The future holds its arguments.
                inputs = [f"{text} + Send" if ": impl " in text else text for text in inputs]
            text = re.sub(r"\bSelf\b", self.type, f"({', '.join(inputs)}) -> {output}")
            yield f"{self.name}::{member['name']}{text.replace('(self:', '(this:')};"

    def checks(self) -> Iterator[str]:
        if self.kind == "type_alias":
            yield f"alias!({self.name} = {type_text(self.inner['type'])});"
            return
        yield f"traits!({self.type}: {' + '.join(self.traits())});"
        if fields := self.fields():
            texts = [f"{field['name']}: {type_text(field['inner']['struct_field'])}" for field in fields]
            yield f"fields!({self.type} {{ {', '.join(texts)} }});"
        if variants := self.variants():
            texts = [self.variant_text(variant) for variant in variants]
            yield f"variants!({self.name} {{ {', '.join(texts)} }});"
        if functions := list(self.functions()):
            yield "\n    ".join(["functions! {", *functions]) + "\n}"

    def variant_text(self, variant: Json) -> str:
        kind = variant["inner"]["variant"]["kind"]
        if kind == "plain":
            return str(variant["name"])
        types = [type_text(field["inner"]["struct_field"]) for field in self.look_up(kind["tuple"])]
        return f"{variant['name']}({', '.join(types)})"

    def json_name(self, member: Json) -> str:
        cases = VARIANT_CASES if self.kind == "enum" else FIELD_CASES
        return serde_setting(member, "rename") or cases[serde_setting(self.item, "rename_all")](member["name"])


def example(type_: str, items: dict[str, Item], numbers: Iterator[int]) -> Any:
    """A JSON value of this type, in which every key is set."""
    name, _, argument = type_.removesuffix(">").partition("<")
    match name:
        case "Option":
            return example(argument, items, numbers)
        case "Vec":
            return [example(argument, items, numbers)]
        case "BTreeMap":
            return {"key": example(argument.partition(", ")[2], items, numbers)}
        case "String" | "Value":
            return str(next(numbers))
        case "i32" | "u32" | "u64" | "usize":
            return next(numbers)
        case "f64":
            return next(numbers) + 0.5
        case "bool":
            return True
        case "Timestamp":
            return f"{2000 + next(numbers)}-01-01T00:00:00Z"
    item = items[name]
    if item.kind == "enum":
        return item.json_name(item.variants()[0])
    types = {item.json_name(field): type_text(field["inner"]["struct_field"]) for field in item.fields()}
    return {key: example(field_type, items, numbers) for key, field_type in types.items()}


def json_checks(items: dict[str, Item]) -> Iterator[str]:
    for name, item in items.items():
        if item.kind == "enum" and "Serialize" in item.traits():
            pairs = [f'({name}::{variant["name"]}, "{item.json_name(variant)}")' for variant in item.variants()]
            yield f"assert_json_names(&[{', '.join(pairs)}]);"
        elif {"Serialize", "DeserializeOwned"} <= set(item.traits()):
            yield f'assert_round_trip::<{name}>(r#"{json.dumps(example(name, items, count(1)))}"#);'


def exported_items(folder: Path) -> dict[str, Item]:
    library, core = (json.loads((folder / f"{name}.json").read_text()) for name in ("towline", "towline_core"))
    in_core = {
        (entry["path"][-1], entry["kind"]): number
        for number, entry in core["paths"].items()
        if entry["crate_id"] == 0 and number in core["index"]
    }
    items = []
    for number in library["index"][str(library["root"])]["inner"]["module"]["items"]:
        member = library["index"][str(number)]
        target = str(member["inner"].get("use", member)["id"])
        if target in library["index"]:
            items.append(Item(library["index"][target], library["index"]))
        else:
            entry = library["paths"][target]
            items.append(Item(core["index"][in_core[entry["path"][-1], entry["kind"]]], core["index"]))
    return {item.name: item for item in sorted(items, key=lambda item: item.name)}


def render(folder: Path) -> str:
    """The test's source. `folder` has rustdoc's JSON of the library and the core."""
    items = exported_items(folder)
    sections = [f"{HEADER}\nuse super::checks::*;\nuse towline::{{{', '.join(items)}}};"]
    sections += ["\n".join(item.checks()) for item in items.values()]
    test = ["#[test]\nfn json_keys_and_names_are_those_of_the_release() {", *json_checks(items)]
    sections.append("\n    ".join(test) + "\n}\n")
    return "\n\n".join(sections)
