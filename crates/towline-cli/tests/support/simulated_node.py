"""A node for the real control plane that runs nothing: it sets its pods' status and serves their logs.

Pods run until `--together` of them do. Then each writes `--lines` lines over `--seconds`, and ends.
Every `--fail-every`th exits with 3, and a log rotates each `--rotate-every` lines.
The API server must reach this machine's loopback address.
"""

import argparse
import asyncio
import base64
import contextlib
import json
import ssl
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qs, urlsplit

Json = dict[str, Any]
Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]

CONNECTIONS = 8
PADDING = "0123456789" * 8


def stamp(moment: float | None = None) -> str:
    return datetime.fromtimestamp(moment or time.time(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z")


class Api:
    """The little of an API client that a node needs."""

    def __init__(self) -> None:
        view = ["kubectl", "config", "view", "--minify", "--flatten", "-o", "json"]
        config = json.loads(subprocess.check_output(view))
        cluster = config["clusters"][0]["cluster"]
        self.address = urlsplit(cluster["server"])
        self.token = config["users"][0]["user"]["token"]
        self.tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
        self.idle: asyncio.Queue[Connection | None] = asyncio.Queue()
        for _ in range(CONNECTIONS):
            self.idle.put_nowait(None)

    async def connect(self) -> Connection:
        return await asyncio.open_connection(self.address.hostname, self.address.port, ssl=self.tls, limit=1 << 22)

    async def exchange(self, connection: Connection, method: str, path: str, body: Json) -> AsyncIterator[bytes]:
        reader, writer = connection
        data = json.dumps(body).encode() if body else b""
        kind = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        head = f"{method} {path} HTTP/1.1\r\nhost: api\r\nauthorization: Bearer {self.token}\r\n"
        writer.write(f"{head}content-type: {kind}\r\ncontent-length: {len(data)}\r\n\r\n".encode() + data)
        reply = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
        if "content-length: " in reply:
            yield await reader.readexactly(int(reply.split("content-length: ")[1].split()[0]))
            return
        while size := int(await reader.readline(), 16):
            yield (await reader.readexactly(size + 2))[:-2]
        await reader.readline()

    async def call(self, method: str, path: str, body: Json) -> None:
        while True:
            connection = await self.idle.get()
            try:
                connection = connection or await self.connect()
                reply = json.loads(b"".join([part async for part in self.exchange(connection, method, path, body)]))
            except (OSError, EOFError, ValueError):
                self.idle.put_nowait(None)
                await asyncio.sleep(0.5)
                continue
            self.idle.put_nowait(connection)
            if reply.get("kind") != "Status" or reply.get("code", 200) in (200, 404, 409):
                return
            await asyncio.sleep(1)

    async def watch(self, path: str) -> AsyncIterator[Json]:
        while True:
            rest = b""
            with contextlib.suppress(OSError, EOFError, ValueError):
                async for part in self.exchange(await self.connect(), "GET", f"{path}&watch=1&resourceVersion=0", {}):
                    *lines, rest = (rest + part).split(b"\n")
                    for line in lines:
                        yield json.loads(line)
            await asyncio.sleep(0.5)


class Node:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.api = Api()
        self.seen: set[tuple[str, bool]] = set()
        self.running = 0
        self.all_run = asyncio.Event()
        self.first_lines: dict[str, float] = {}

    async def stay_ready(self, port: int) -> None:
        name = self.options.name
        room = {"cpu": "100000", "memory": "1Pi", "pods": "100000"}
        node = {"metadata": {"name": name, "labels": {"simulated": name}}}
        taints = [{"key": "simulated", "effect": "NoSchedule"}]
        await self.api.call("POST", "/api/v1/nodes", node | {"spec": {"taints": taints}})
        while True:
            status = {
                "capacity": room,
                "allocatable": room,
                "addresses": [{"type": "Hostname", "address": "127.0.0.1"}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
                "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": stamp()}],
            }
            await self.api.call("PATCH", f"/api/v1/nodes/{name}/status", {"status": status})
            print("ready", flush=True)
            await asyncio.sleep(5)

    async def run_pod(self, pod: Json, path: str) -> None:
        container, started = pod["spec"]["containers"][0], stamp()

        async def report(phase: str, state: Json) -> None:
            status = {"name": container["name"], "image": container["image"], "imageID": "", "state": state}
            statuses = [status | {"ready": phase == "Running", "restartCount": 0, "containerID": f"none://{path}"}]
            await self.api.call("PATCH", f"{path}/status", {"status": {"phase": phase, "containerStatuses": statuses}})

        await report("Running", {"running": {"startedAt": started}})
        self.running += 1
        code = 3 if self.running % self.options.fail_every == 0 else 0
        if self.running >= self.options.together:
            self.all_run.set()
        await self.all_run.wait()
        await asyncio.sleep(self.first_line(pod["metadata"]["name"]) + self.options.seconds - time.time())
        ending = {"exitCode": code, "startedAt": started, "finishedAt": stamp()}
        await report("Failed" if code else "Succeeded", {"terminated": ending})

    def first_line(self, pod: str) -> float:
        # Real pods do not write in step.
        return self.first_lines.setdefault(pod, time.time() + hash(pod) % 1000 / 1000)

    async def run_pods(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            async for change in self.api.watch(f"/api/v1/pods?fieldSelector=spec.nodeName={self.options.name}"):
                if change.get("type") not in ("ADDED", "MODIFIED"):
                    continue
                meta = change["object"]["metadata"]
                path, is_deleted = (
                    f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}",
                    "deletionTimestamp" in meta,
                )
                if (meta["uid"], is_deleted) not in self.seen:
                    self.seen.add((meta["uid"], is_deleted))
                    removal = {"gracePeriodSeconds": 0}
                    tasks.create_task(
                        self.api.call("DELETE", path, removal) if is_deleted else self.run_pod(change["object"], path)
                    )

    async def log(self, pod: str, follows: bool, tail: int | None) -> AsyncIterator[list[tuple[float, int]]]:
        """Give each line's time and number, as they come."""
        if not self.all_run.is_set() and not follows:
            return
        await self.all_run.wait()
        first, count = self.first_line(pod), self.options.lines
        lines = [(first + number * self.options.seconds / count, number + 1) for number in range(count)]
        written = [line for line in lines if line[0] <= time.time()]
        kept = written[max(len(written) - 1, 0) // self.options.rotate_every * self.options.rotate_every :]
        yield kept if tail is None or tail < 0 else kept[max(len(kept) - tail, 0) :]
        for line in lines[len(written) :] if follows else []:
            await asyncio.sleep(line[0] - time.time())
            yield [line]

    async def serve_logs(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while request := await reader.readuntil(b"\r\n\r\n"):
                target = urlsplit(request.split()[1].decode())
                query = {key: values[0] for key, values in parse_qs(target.query).items()}
                tail = int(query["tailLines"]) if "tailLines" in query else None
                writer.write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
                async for lines in self.log(target.path.split("/")[3], "follow" in query, tail):
                    stamped = (
                        (stamp(moment) + " " if "timestamps" in query else "", number) for moment, number in lines
                    )
                    if text := "".join(f"{start}{number} {PADDING}\n" for start, number in stamped):
                        writer.write(f"{len(text):x}\r\n{text}\r\n".encode())
                writer.write(b"0\r\n\r\n")
        except (OSError, EOFError):
            writer.close()


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    never = 1 << 30
    for option, default in {
        "together": 1,
        "lines": 3,
        "seconds": 0,
        "fail-every": never,
        "rotate-every": never,
    }.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    node, tls = Node(parser.parse_args()), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as folder:
        key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=node -keyout key -out certificate"
        subprocess.run(["openssl", "req", "-x509", *key.split()], cwd=folder, check=True, capture_output=True)
        tls.load_cert_chain(f"{folder}/certificate", f"{folder}/key")
    server = await asyncio.start_server(node.serve_logs, "127.0.0.1", 0, ssl=tls, backlog=1024)
    await asyncio.gather(node.stay_ready(server.sockets[0].getsockname()[1]), node.run_pods())


asyncio.run(main())
