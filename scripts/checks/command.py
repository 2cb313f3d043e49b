"""The facts of the `towline` command, from running it in an empty home folder with no cluster."""

import json
import os
import re
import shlex
import signal
import subprocess
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import http_api
from record import REQUIRES, Fact

DOWN = """
current-context: down
contexts: [{name: down, context: {cluster: down}}]
clusters: [{name: down, cluster: {server: 'http://127.0.0.1:1'}}]
"""

# These run in order, in one store. The exit code of each is recorded, and the keys of any JSON that it prints.
SCENARIOS = [
    "run --local --name good -o json -- echo a",
    "run --local --name bad --result-file result.json -- sh -c 'exit 7'",
    r"run --local --name tasks --array 0-1 -o json -- sh -c 'printf \\377; exit 3'",
    "run --local -- sh -c 'kill -9 $$'",
    "run --local --deadline 1s -- sleep 60",
    "run --local -- /etc/passwd",
    "run --local -- no-such-program",
    "run --local --cpu many -- true",
    "run --no-such-flag",
    "run --image busybox -- true",
    "submit --local --name slow -o json -- sleep 60",
    "top --local slow -o json",
    "exec --local slow -o json -- echo a",
    "cp --local slow:/etc/passwd copy -o json",
    "wait --local slow --timeout 100ms",
    "cancel --local slow",
    "attach --local slow",
    "attach --local missing",
    "wait --local bad -o json",
    "show --local tasks -o json",
    "show --local missing",
    "logs --local tasks -o json",
    "tasks --local tasks -o json",
    "events --local bad -o json",
    "list --local -o json",
    "delete --local slow",
    "doctor --kubeconfig down -o json",
    "prune --dry-run -o json",
    "config -o json",
]
FLAG = re.compile(r"(?:(-\w), )?(--[\w-]+)(\[=<| \[<| <)?")


class Command:
    def __init__(self, program: Path, home: Path) -> None:
        self.program = program
        self.home = home
        self.variables = {"HOME": str(home), "PATH": os.environ["PATH"]}
        (home / "down").write_text(DOWN)

    def start(self, line: str) -> "subprocess.Popen[str]":
        pipe = subprocess.PIPE
        words = [str(self.program), *shlex.split(line)]
        return subprocess.Popen(
            words, cwd=self.home, env=self.variables, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True
        )

    def run(self, line: str) -> "subprocess.CompletedProcess[str]":
        with self.start(line) as process:
            try:
                stdout, stderr = process.communicate(timeout=120)
            finally:
                process.kill()
        return subprocess.CompletedProcess(line, process.returncode, stdout, stderr)

    def facts(self) -> Iterator[Fact]:
        yield from self.help_facts([])
        yield from self.setting_facts()
        yield from self.job_default_facts()
        yield from self.table_facts()
        yield from self.lost_job_facts()
        yield from self.scenario_facts()
        yield from self.signal_facts()
        yield from http_api.facts(self.openapi_document())

    def help_facts(self, words: list[str]) -> Iterator[Fact]:
        subject = " ".join(["towline", *words])
        text = self.run(" ".join([*words, "--help"])).stdout
        usage = text[text.index("Usage:") :]
        for flag in re.findall(r" (--[\w-]+)", usage.partition("\n")[0]):
            yield subject, f"{REQUIRES}{flag}"
        position = 0
        for section in usage.split("\n\n")[1:]:
            heading, _, body = section.partition("\n")
            # An entry's text goes on in lines that are indented further.
            for entry in re.split(r"\n(?= {2}\S| {6}--)", body):
                entry = " ".join(entry.split())
                if heading == "Commands:" and not entry.startswith("help"):
                    yield subject, f"has the command {entry.split()[0]}"
                    yield from self.help_facts([*words, entry.split()[0]])
                elif heading == "Arguments:":
                    position += 1
                    yield from argument_facts(subject, f"argument {position}", entry)
                elif entry.startswith("TOWLINE_"):
                    yield subject, f"reads {entry.split()[0]}"
                elif heading != "Variables:":
                    yield from flag_facts(subject, entry)

    def setting_facts(self) -> Iterator[Fact]:
        for line in self.run("config -o json").stdout.splitlines():
            setting = json.loads(line)
            default = setting.get("value", "none").replace(str(self.home), "~")
            yield "settings", f"{setting['key']} defaults to {default}"
        reference = self.run("reference").stdout
        job_options = reference.partition("## Job options")[2].partition("## Settings")[0]
        config = self.home / ".config/towline/config.toml"
        config.parent.mkdir(parents=True, exist_ok=True)
        # Each job option takes one of these kinds of value.
        for key in re.findall(r"^\| `(?:-\w, )?--([\w-]+)", job_options, re.MULTILINE):
            for subject, file in (("config.toml", config), ("towline.toml", self.home / "towline.toml")):
                if any(self.is_accepted(file, f"{key} = {value}") for value in ("'1'", "1", "true", "['a=b']")):
                    yield subject, f"may set {key}"

    def is_accepted(self, file: Path, text: str) -> bool:
        file.write_text(text)
        code = self.run("config").returncode
        file.unlink()
        return code == 0

    def job_default_facts(self) -> Iterator[Fact]:
        job = json.loads(self.run("run --image busybox --dry-run -o json -- true").stdout)
        for key, value in {**job["spec"], **job["spec"]["template"]["spec"]}.items():
            if not isinstance(value, dict | list):
                yield "a job with no options", f"{key} is {value}"

    def table_facts(self) -> Iterator[Fact]:
        """The keys of the tables in config files, which the error for an unknown key lists."""
        service = "serve --listen 127.0.0.1:0 --kubeconfig down --config service.toml"
        cases = [("service.toml", service, table) for table in ("", "[limits]", "[caps]", "[policy]", "[[queues]]")]
        cases.append((".config/towline/config.toml", "config", "[clusters.name]"))
        for name, line, table in cases:
            file = self.home / name
            file.write_text(f"{table}\nno-such-key = 1")
            for key in re.findall(r"`([\w-]+)`", self.run(line).stderr.partition("expected")[2]):
                yield f"{file.name} {table}".strip(), f"has the key {key}"
            file.unlink()

    def scenario_facts(self) -> Iterator[Fact]:
        for line in SCENARIOS:
            ended = self.run(line)
            yield f"towline {line}", f"exits {ended.returncode}"
            if "-o json" in line:
                yield from json_facts(f"towline {line.split()[0]} -o json", ended.stdout)
        yield from json_facts("--result-file", (self.home / "result.json").read_text())

    def lost_job_facts(self) -> Iterator[Fact]:
        # The command's parent is its agent, whose own is the supervisor.
        supervisor = '$(cut -d" " -f4 /proc/$PPID/stat)'
        script = f"echo up; for _ in $(seq 1200); do [ -e go ] || sleep 0.05; done; kill -9 {supervisor}"
        with self.start(f"run --local -o json -- sh -c '{script}'") as process:
            assert process.stdout
            for line in process.stdout:
                if json.loads(line).get("text") == "up":
                    (self.home / "go").touch()
                yield from json_facts("towline run -o json", line)
        yield "towline run", f"exits {process.returncode} for a lost job"

    def signal_facts(self) -> Iterator[Fact]:
        for number in (signal.SIGINT, signal.SIGTERM):
            with self.start("run --local -- sh -c 'echo up; exec sleep 60'") as process:
                assert process.stdout
                process.stdout.readline()
                process.send_signal(number)
                process.communicate()
            yield "towline run", f"exits {process.returncode} after {number.name}"

    def openapi_document(self) -> Any:
        with self.start("serve --listen 127.0.0.1:0 --kubeconfig down") as process:
            try:
                assert process.stderr
                url = next(line.split()[-1] for line in process.stderr if "listening on " in line)
                opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                with opener.open(f"{url}/openapi.json") as reply:
                    return json.load(reply)
            finally:
                process.kill()


def argument_facts(subject: str, name: str, entry: str) -> Iterator[Fact]:
    yield subject, f"takes {name}"
    if entry.split()[0].endswith("..."):
        yield subject, f"{name} may be repeated"
    if entry.startswith("<"):
        yield subject, f"{REQUIRES}{name}"
    yield from value_facts(subject, name, entry)


def flag_facts(subject: str, entry: str) -> Iterator[Fact]:
    if match := FLAG.match(entry):
        short, name, value = match.groups()
        kinds = {None: "no value", " <": "a value", "[=<": "an optional =value", " [<": "an optional value"}
        yield subject, f"{name} takes {kinds[value]}"
        if short:
            yield subject, f"{short} is {name}"
        yield from value_facts(subject, name, entry)


def value_facts(subject: str, name: str, entry: str) -> Iterator[Fact]:
    if default := re.search(r"\[default: (.*?)\]", entry):
        yield subject, f"{name} defaults to {default[1]}"
    if choices := re.search(r"\[possible values: (.*?)\]", entry):
        for choice in choices[1].split(", "):
            yield subject, f"{name} may be {choice}"


def json_facts(subject: str, text: str) -> Iterator[Fact]:
    for line in text.splitlines():
        value = json.loads(line)
        kind = value.get("type", "")
        if kind:
            yield subject, f"prints the type {kind}"
        for key in key_types("", value):
            yield f"{subject} ({'event' if '.' in kind else kind})" if kind else subject, key


def key_types(path: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, part in value.items():
            yield from key_types(f"{path}.{key}", part)
    elif isinstance(value, list):
        for part in value:
            yield from key_types(f"{path}[]", part)
    if path:
        names = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}
        yield f"{path}: {names.get(type(value), 'null')}"
