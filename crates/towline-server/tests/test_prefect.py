"""The service's delivery of events to a real Prefect server."""

import json
import os
import time
import urllib.request

import pytest
from conftest import Service


def test_prefect_gets_a_jobs_pod_events_in_order(service: Service) -> None:
    api = os.environ.get("TOWLINE_TEST_PREFECT_API") or pytest.fail("this test needs Prefect: run scripts/test")
    service.call("POST", "/webhooks", {"url": f"prefect+{api}"})
    name = f"job-{os.urandom(4).hex()}"
    service.run(name, "exit 3", related=[f"flow-run={name}"])

    def stored():
        query = json.dumps({"filter": {"related": {"id": [f"prefect.flow-run.{name}"]}}}).encode()
        request = urllib.request.Request(f"{api}/events/filter", query, {"content-type": "application/json"})
        events = json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))["events"]
        return {event["event"].removeprefix("prefect.kubernetes.pod."): event for event in events}

    while not {"running", "failed"} <= (events := stored()).keys():
        time.sleep(0.2)
    assert events["failed"]["follows"] == events["running"]["id"]
    assert events["failed"]["resource"]["prefect.resource.name"].startswith(name)
