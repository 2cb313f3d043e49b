"""The facts of the Python package, which griffe reads from its source."""

import builtins
from collections.abc import Iterator
from pathlib import Path

import griffe
from record import REQUIRES, Fact

POSITIONAL = (griffe.ParameterKind.positional_only, griffe.ParameterKind.positional_or_keyword)
KEYWORD = (griffe.ParameterKind.keyword_only, griffe.ParameterKind.positional_or_keyword)
PUBLIC_DUNDERS = ("__aiter__", "__init__", "__iter__")


def facts(source: Path) -> Iterator[Fact]:
    package = griffe.load("towline", search_paths=[source], allow_inspection=False, try_relative_path=False)
    for module in (package, package["aio"]):
        for name in map(str, module.exports or []):
            yield f"python {module.path}", f"exports {name}"
            yield from object_facts(f"python {module.path}.{name}", module[name])


def object_facts(subject: str, found: griffe.Object | griffe.Alias) -> Iterator[Fact]:
    target = found.final_target if isinstance(found, griffe.Alias) else found
    if isinstance(target, griffe.Function):
        yield from function_facts(subject, target)
    elif isinstance(target, griffe.Class):
        yield from class_facts(subject, target)


def class_facts(subject: str, class_: griffe.Class) -> Iterator[Fact]:
    ancestors = class_.mro()
    bases = {str(base) for each in (class_, *ancestors) for base in each.bases}
    private = {ancestor.name for ancestor in ancestors} - set(map(str, class_.package.exports or []))
    for base in bases - private:
        yield subject, f"extends {base}"
    is_keywords = "TypedDict" in bases
    for name, member in class_.all_members.items():
        if name.startswith("_") and name not in PUBLIC_DUNDERS:
            continue
        if member.is_attribute and is_keywords:
            for accepted in alternatives(class_[name].annotation):
                yield f"{subject}[{name}]", f"accepts {accepted}"
        elif member.is_attribute:
            annotation = class_[name].annotation
            yield subject, f"has {name}" + (f": {expanded(annotation)}" if annotation else "")
        # Users never make a job themselves: that takes an object of the native module.
        elif (class_.name, name) != ("Job", "__init__"):
            yield from object_facts(f"{subject}.{name}", member)


def function_facts(subject: str, function: griffe.Function) -> Iterator[Fact]:
    yield subject, f"{'async, ' if 'async' in function.labels else ''}returns {expanded(function.returns)}"
    parameters = [parameter for parameter in function.parameters if parameter.name != "self"]
    for position, parameter in enumerate(parameters, start=1):
        name = parameter.name
        if parameter.kind in POSITIONAL:
            yield subject, f"argument {position} is {name}"
        if parameter.kind in KEYWORD:
            yield subject, f"takes the keyword {name}"
        if parameter.default is None:
            yield subject, f"{REQUIRES}{name}"
        elif parameter.kind in POSITIONAL + KEYWORD:
            yield subject, f"{name} defaults to {parameter.default}"
        for accepted in alternatives(parameter.annotation):
            yield subject, f"{name} accepts {accepted}"


def unaliased(annotation: str | griffe.Expr | None) -> str | griffe.Expr | None:
    """What a type alias of the package stands for, so that private names stay out of the record."""
    if isinstance(annotation, griffe.ExprName) and annotation.canonical_path.startswith("towline."):
        scope = annotation.parent
        # griffe looks for a name in the enclosing package too, and would take `list` for `towline.list`.
        if isinstance(scope, griffe.Object) and not hasattr(builtins, annotation.name):
            target = scope.modules_collection[annotation.canonical_path]
            if target.is_attribute:
                return unaliased(target.value)
    return annotation


def expanded(annotation: str | griffe.Expr | None) -> str:
    annotation = unaliased(annotation)
    if isinstance(annotation, griffe.Expr) and not isinstance(annotation, griffe.ExprName):
        return "".join(map(expanded, annotation.iterate(flat=True)))
    return str(annotation)


def alternatives(annotation: str | griffe.Expr | None) -> list[str]:
    """Each member of a union is a fact of its own, since accepting more breaks nobody."""
    annotation = unaliased(annotation)
    if isinstance(annotation, griffe.ExprBinOp):
        return alternatives(annotation.left) + alternatives(annotation.right)
    return [expanded(annotation)]
