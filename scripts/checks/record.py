"""The record of a release: facts about its subjects, such as a command, a function or a route.

In the file, a line of subjects is followed by the facts, indented, that hold for them all.
"""

import textwrap
from collections import defaultdict

Fact = tuple[str, str]

# Such a fact binds the user, not Towline: it may go, but a released subject may not gain one.
REQUIRES = "requires "
HEADER = "# What the last release offers. `scripts/check-release --record` writes this file."
SEPARATOR = " ; "


def write(facts: set[Fact]) -> str:
    subjects_of: dict[str, list[str]] = defaultdict(list)
    for subject, statement in sorted(facts):
        subjects_of[statement].append(subject)
    groups: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for statement, subjects in sorted(subjects_of.items()):
        groups[tuple(subjects)].append(statement)
    texts = [
        SEPARATOR.join(subjects) + "\n" + textwrap.indent("\n".join(statements), "  ")
        for subjects, statements in sorted(groups.items())
    ]
    return "\n".join([HEADER, *texts]) + "\n"


def read(text: str) -> set[Fact]:
    facts: set[Fact] = set()
    subjects: list[str] = []
    for line in text.splitlines():
        if line.startswith("  "):
            facts.update((subject, line.removeprefix("  ")) for subject in subjects)
        else:
            subjects = line.split(SEPARATOR)
    return facts


def breaks(released: set[Fact], present: set[Fact]) -> list[str]:
    """How `present` would break a user of the release."""
    subjects = {subject for subject, _ in released}
    gone = [f"{subject}: gone or changed: {fact}" for subject, fact in released - present if not is_demand(fact)]
    demands = [
        f"{subject}: now {fact}" for subject, fact in present - released if is_demand(fact) and subject in subjects
    ]
    return sorted(gone + demands)


def is_demand(statement: str) -> bool:
    return statement.startswith(REQUIRES)
