"""A scheduler that can be killed at any moment: `scheduler.py STATE_FILE SCRIPT...` runs each script once."""

import json
import sys
from pathlib import Path

import towline

path, scripts = Path(sys.argv[1]), sys.argv[2:]
ledger = json.loads(path.read_text()) if path.exists() else {"tasks": {}, "ended": []}


def save() -> None:
    draft = path.with_suffix(".new")
    draft.write_text(json.dumps(ledger))
    draft.replace(path)


known = [towline.KnownTask(**task) for task in ledger["tasks"].values()]
executor = towline.Executor(towline.Launcher(["sh", "-c"], image="busybox:1.35"), known)
for task in known:
    executor.reconcile(task)
for number, script in enumerate(scripts):
    if str(number) not in ledger["tasks"] and number not in ledger["ended"]:
        # With a key, a crash before the id is saved starts no second job.
        task_id = executor.run([script], key=f"{path} {number}", name=f"step-{number}", metadata=number)
        ledger["tasks"][str(number)] = {"id": task_id, "metadata": number}
        save()

while ledger["tasks"]:
    event = next(iter(executor))
    if event.is_final:
        del ledger["tasks"][str(event.metadata)]
        ledger["ended"].append(event.metadata)
    else:
        ledger["tasks"][str(event.metadata)]["phase"] = event.phase
    save()
    print(event.metadata, event.phase, flush=True)
executor.stop()
