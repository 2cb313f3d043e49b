"""An Airflow DAG of one task. It imports only the operator that it uses, since imports count in the cost."""

from typing import Any

from airflow.sdk import DAG, BaseOperator
from workload import CASE, FOLDER

COMMAND = ["python", str(FOLDER / "workload.py")]


def record_error(context: Any) -> None:
    (FOLDER / "error").write_text(str(context["exception"]))


def towline_task(**shared: Any) -> BaseOperator:
    from towline.airflow import TowlineOperator

    return TowlineOperator(command=COMMAND, memory=CASE["memory"], volume=f"host/{FOLDER}:{FOLDER}", **shared)


def peer_task(**shared: Any) -> BaseOperator:
    from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
    from kubernetes import client

    return KubernetesPodOperator(
        cmds=COMMAND,
        in_cluster=False,
        get_logs=True,
        container_resources=client.V1ResourceRequirements(limits={"memory": CASE["memory"]}),
        volumes=[client.V1Volume(name="run", host_path=client.V1HostPathVolumeSource(path=str(FOLDER)))],
        volume_mounts=[client.V1VolumeMount(name="run", mount_path=str(FOLDER))],
        **shared,
    )


with DAG("compare"):
    make_task = towline_task if CASE["is_towline"] else peer_task
    make_task(task_id="work", image=CASE["image"], namespace=CASE["namespace"], on_failure_callback=record_error)
