"""The DAGs that the tests run. Those for the scheduler take their namespace and script from the run's conf."""

from datetime import timedelta

from airflow.sdk import DAG

from towline.airflow import TowlineOperator

with DAG("example", default_args={"image": "busybox:1.35"}):
    count = TowlineOperator(task_id="Count_Rows", command=["sh", "-c", "echo 100% of {{ dag.dag_id }}; echo $((6*7))"])
    TowlineOperator(
        task_id="report",
        command=["sh", "-c", "echo rows=$ROWS; exit 3"],
        env={"ROWS": "{{ ti.xcom_pull('Count_Rows')['last_line'] }}"},
        label={"team": "{{ 'm' + 'l' }}"},
    ).set_upstream(count)

with DAG("mapped"):
    TowlineOperator.partial(
        task_id="task", image="busybox:1.35", command=["sh", "-c", "echo $N"], memory="32Mi"
    ).expand(env=[{"N": "one"}, {"N": "two"}])

SCRIPTED = {
    "plain": {},
    "retried": {"retries": 1},
    "timed": {"execution_timeout": timedelta(seconds=10)},
    "connected": {"kubernetes_conn_id": "{{ dag_run.conf.connection }}", "namespace": None},
}

for name, keywords in SCRIPTED.items():
    for deferrable in (False, True):
        with DAG(f"{name}_deferred" if deferrable else name):
            TowlineOperator(
                task_id="task",
                command=["sh", "-c", "{{ dag_run.conf.script }}"],
                image="{{ dag_run.conf.get('image', 'busybox:1.35') }}",
                env={"TRY": "{{ ti.try_number }}"},
                memory="32Mi",
                node_selector={"kubernetes.io/os": "{{ dag_run.conf.get('os', 'linux') }}"},
                grace="1s",
                deferrable=deferrable,
                retry_delay=timedelta(0),
                **{"namespace": "{{ dag_run.conf.namespace }}"} | keywords,
            )


def add_variable(job):
    job["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "WORD", "value": "transformed"}]


with DAG("options", default_args={"image": "busybox:1.35", "shell": True}):
    TowlineOperator(task_id="named", name="exact-name", command=["echo hello >out"], fetch="out")
    TowlineOperator(task_id="secret", command=['[ "$PASS" = fish ]'], secret="PASS")
    TowlineOperator(task_id="manifest", filename="job.json", image=None, shell=None, transform=add_variable)
    TowlineOperator(task_id="sweep", command=["echo item $TOWLINE_ITEM"], each=["a", "b"], job_retries=1)
