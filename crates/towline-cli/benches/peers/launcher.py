"""A launcher as teams write them on the official client: a thread for each job, which polls and streams.

Usage: launcher.py NAMESPACE COUNT COMMAND...
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

from kubernetes import client, config, watch

POLL_SECONDS = 1


def run(namespace: str, name: str, command: list[str]) -> bool:
    """Run one job, print its output, and say whether it succeeded."""
    container = {"name": "main", "image": "busybox:1.35", "command": command}
    template = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    job = {"metadata": {"name": name}, "spec": {"backoffLimit": 0, "template": template}}
    batch.create_namespaced_job(namespace, job)
    while True:
        pods = core.list_namespaced_pod(namespace, label_selector=f"job-name={name}").items
        if pods and pods[0].status.phase != "Pending":
            break
        time.sleep(POLL_SECONDS)
    for line in watch.Watch().stream(core.read_namespaced_pod_log, name=pods[0].metadata.name, namespace=namespace):
        sys.stdout.write(f"{name} {line}\n")
    while True:
        status = batch.read_namespaced_job_status(name, namespace).status
        if status.succeeded or status.failed:
            return bool(status.succeeded)
        time.sleep(POLL_SECONDS)


config.load_kube_config()
batch, core = client.BatchV1Api(), client.CoreV1Api()
count = int(sys.argv[2])
with ThreadPoolExecutor(count) as pool:
    sys.exit(not all(pool.map(lambda number: run(sys.argv[1], f"job-{number}", sys.argv[3:]), range(count))))
