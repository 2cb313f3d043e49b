"""What counts as a break of the release."""

from record import breaks, read, write

RELEASED = {("run", "--image takes a value"), ("submit", "--image takes a value"), ("run", "requires argument 1")}


def test_the_file_keeps_every_fact() -> None:
    assert read(write(RELEASED)) == RELEASED


def test_additions_and_dropped_requirements_pass() -> None:
    present = RELEASED | {("run", "--new takes a value"), ("new", "requires argument 1")}
    assert breaks(RELEASED, present - {("run", "requires argument 1")}) == []


def test_a_missing_fact_and_a_new_requirement_fail() -> None:
    present = RELEASED - {("submit", "--image takes a value")} | {("run", "requires --new")}
    assert breaks(RELEASED, present) == ["run: now requires --new", "submit: gone or changed: --image takes a value"]
