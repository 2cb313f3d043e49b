"""Each scheduler's Python environment on this machine, and its image in the cluster."""

import os
import subprocess
import sys
import uuid
from pathlib import Path

from faults import CLUSTER, ROOT

COMPARE = ROOT / "target/compare"
PYTHON_IMAGE = f"python:{sys.version_info.major}.{sys.version_info.minor}"


def variables(scheduler: str, home: Path) -> dict[str, str]:
    """Give variables for the scheduler's programs, with none of the user's own settings and no telemetry."""
    return {
        "PATH": f"{COMPARE / scheduler / 'bin'}:{os.environ['PATH']}",
        "HOME": str(home),
        "KUBECONFIG": os.environ["KUBECONFIG"],
        "LANG": "C.UTF-8",
        "PYTHONUNBUFFERED": "1",
        "DO_NOT_TRACK": "1",
    }


def pins(scheduler: str) -> dict[str, str]:
    """Give the version of each package in the scheduler's environment."""
    lists = [ROOT / f"scripts/schedulers/{prefix}{scheduler}.txt" for prefix in ("", "compare-")]
    lines = [line for path in lists for line in path.read_text().splitlines() if not line.startswith("#")]
    return dict(line.split("==") for line in lines)


def image(name: str | None = None, *packages: str) -> str:
    """Publish an image with Python and these packages, and pull it, so that no runner waits for that."""
    subprocess.run([ROOT / "scripts/python-image", CLUSTER, *([name, *packages] if name else [])], check=True)
    tag = f"{PYTHON_IMAGE}-{name}" if name else PYTHON_IMAGE
    run_one_pod(tag)
    return tag


def run_one_pod(image: str) -> None:
    pod = f"probe-{uuid.uuid4().hex[:8]}"
    for words in (
        f"run {pod} --image {image} --restart=Never -- true",
        f"wait pod/{pod} --for jsonpath={{.status.phase}}=Succeeded --timeout 5m",
        f"delete pod/{pod}",
    ):
        subprocess.run(["kubectl", *words.split()], check=True, stdout=subprocess.DEVNULL)
