import base64
import json
import os
import subprocess
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from cloudevents.core.formats.json import JSONFormat
from cloudevents.core.v1.event import CloudEvent
from standardwebhooks import Webhook

import towline

SECRET = "whsec_" + base64.b64encode(b"a key that only these tests use").decode()
ONE_ATTEMPT = ["job.pending", "pod.pending", "job.running", "pod.running", "pod.succeeded", "job.succeeded"]


def command(*words):
    return subprocess.run(["towline", *words], capture_output=True, text=True, timeout=180)


def kinds(events):
    return [event["type"].removeprefix("towline.") for event in events]


@pytest.fixture
def receiver(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            status = server.answer()
            if status == 204:
                server.events.append(Webhook(SECRET).verify(body, dict(self.headers)))
            self.send_response(status)
            self.end_headers()

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.events, server.answer, server.url = (
        [],
        lambda: 204,
        f"http://127.0.0.1:{server.server_port}/hook?token=hidden",
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("TOWLINE_WEBHOOK_SECRET", SECRET)
    yield server
    server.shutdown()


def test_a_file_gets_chained_cloudevents_for_each_attempt(ns):
    ended = command("run", "--retries", "1", "--related", "flow=nightly", "--sink", "events.jsonl", "--", "false")
    assert ended.returncode == 1
    lines = Path("events.jsonl").read_text().splitlines()
    events = [json.loads(line) for line in lines]
    assert [JSONFormat().read(CloudEvent, line).get_id() for line in lines] == [event["id"] for event in events]
    retry = ["pod.pending", "pod.running", "pod.failed"]
    assert kinds(events) == [*ONE_ATTEMPT[:4], "pod.failed", *retry, "job.failed"]
    assert [event.get("follows") for event in events] == [None] + [event["id"] for event in events[:-1]]
    data = events[4]["data"]
    assert (data["reason"], data["final"], data["resource"]["namespace"]) == ("Error", True, ns.name)
    assert [related["role"] for related in data["related"]] == ["job", "runner", "flow"]


def test_a_webhook_gets_signed_events_in_order_through_failures(ns, receiver):
    failures = iter([500, 429, 503])
    receiver.answer = lambda: next(failures, 204)
    job = towline.submit(["sh", "-c", ns.AWAIT_RELEASE], name="hooked")
    threading.Thread(target=lambda: ns.wait_until(lambda: len(receiver.events) == 4) and ns.release("hooked")).start()
    job.wait(sink=[receiver.url])
    assert kinds(receiver.events) == ONE_ATTEMPT


def test_a_dead_sink_costs_a_warning_and_gets_its_events_later(ns, receiver):
    is_back = threading.Event()
    receiver.answer = lambda: is_back.wait() and 503
    ended = command("run", "--name", "first", "--sink", receiver.url, "--", "echo", "done")
    assert (ended.returncode, ended.stdout) == (0, "done\n")
    assert "6 events were not delivered" in ended.stderr and "hidden" not in ended.stderr
    receiver.answer = lambda: 204
    is_back.set()
    assert command("submit", "--name", "second", "--", "true").returncode == 0
    assert "warning" not in command("events", "-f", "second", "--sink", receiver.url).stderr
    assert kinds(receiver.events) == ONE_ATTEMPT * 2
    assert [event["subject"] for event in receiver.events[::6]] == ["first", "second"]


def test_prefect_gets_pod_events_with_the_worker_and_the_reason_of_an_eviction(ns):
    api = os.environ.get("TOWLINE_TEST_PREFECT_API") or pytest.fail("this test needs Prefect: run scripts/test")
    job = towline.submit(["sleep", "600"], name="drained", related={"worker": "Night Shift"})
    attach = subprocess.Popen(["towline", "attach", "drained", "--sink", f"prefect+{api}"])
    pod = ns.get("pod", ns.running_pod("drained"))["metadata"]
    ns.wait_until(lambda: any(event["type"] == "towline.pod.running" for event in job.events()))
    Path("eviction.json").write_text(
        json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["name"]}})
    )
    ns.kubectl("create", "--raw", f"/api/v1/namespaces/{ns.name}/pods/{pod['name']}/eviction", "-f", "eviction.json")
    assert attach.wait(180) == 125
    resource_id = f"prefect.kubernetes.pod.{pod['uid']}"

    def stored():
        query = json.dumps({"filter": {"resource": {"id": [resource_id]}}}).encode()
        request = urllib.request.Request(f"{api}/events/filter", query, {"content-type": "application/json"})
        events = json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))["events"]
        return len(events) == 3 and {event["event"].removeprefix("prefect.kubernetes.pod."): event for event in events}

    events = ns.wait_until(stored)
    pending, running, evicted = events["pending"], events["running"], events["evicted"]
    assert (pending["follows"], running["follows"], evicted["follows"]) == (None, pending["id"], running["id"])
    assert evicted["resource"] == {
        "prefect.resource.id": resource_id,
        "prefect.resource.name": pod["name"],
        "kubernetes.namespace": ns.name,
        "kubernetes.reason": "Evicted",
    }
    workers = [
        related["prefect.resource.id"] for related in evicted["related"] if related["prefect.resource.role"] == "worker"
    ]
    assert workers == ["prefect.worker.kubernetes.night-shift"]
