"""Compares the command, its routes and the Python package with the record of the last release."""

import argparse
import sys
import tempfile
from pathlib import Path

import python_api
import record
import rust_api
from command import Command

ROOT = Path(__file__).resolve().parents[2]
RECORD = ROOT / "scripts/checks/release.txt"
RUST_TEST = ROOT / "crates/towline-cli/tests/offline/release/api.rs"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the towline binary")
    parser.add_argument("--record", type=Path, metavar="DIR", help="then record a release; DIR has rustdoc's JSON")
    arguments = parser.parse_args()

    present = set(python_api.facts(ROOT / "crates/towline-py/python"))
    # A local job's supervisor may still be writing there when the folder is removed.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        present.update(Command(arguments.program.resolve(), Path(home).resolve()).facts())
    released = record.read(RECORD.read_text())
    if breaks := record.breaks(released, present):
        print("error: this breaks users of the last release:", *breaks, sep="\n  ", file=sys.stderr)
        return 1
    print(f"all {len(released)} facts of the last release hold")
    if arguments.record:
        RECORD.write_text(record.write(present))
        RUST_TEST.write_text(rust_api.render(arguments.record))
    return 0


if __name__ == "__main__":
    sys.exit(main())
