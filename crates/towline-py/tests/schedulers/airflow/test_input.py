"""What the operator and its connection refuse, and what they make of the rest. These need no cluster."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import towline

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def airflow_home(tmp_path_factory):
    # Importing Airflow writes to its home, so the tests import it only once this is set.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIRFLOW_HOME", str(tmp_path_factory.mktemp("airflow")))
        yield


def test_importing_towline_does_not_import_airflow():
    subprocess.run([sys.executable, "-c", "import sys, towline; assert 'airflow' not in sys.modules"], check=True)


@pytest.mark.parametrize("keyword", ["memroy", "key", "stdin"])
def test_unknown_keyword_is_refused_when_the_dag_is_parsed(keyword):
    with pytest.raises(TypeError, match=keyword):
        towline.airflow.TowlineOperator(task_id="task", **{keyword: "1"})


def test_task_that_needs_its_worker_is_not_deferred(monkeypatch):
    with pytest.raises(towline.InvalidInput, match="cannot be deferred, because it has fetch"):
        towline.airflow.TowlineOperator(task_id="task", fetch="out", deferrable=True)

    monkeypatch.setenv("AIRFLOW__OPERATORS__DEFAULT_DEFERRABLE", "true")
    assert towline.airflow.TowlineOperator(task_id="task").deferrable
    assert not towline.airflow.TowlineOperator(task_id="task", fetch="out").deferrable


def test_own_keywords_win_over_the_connection_and_its_empty_fields_are_left_out():
    extras = {"extra__kubernetes__kube_config_path": "/config", "namespace": "theirs", "cluster_context": ""}

    location = towline.airflow._connection.location_of(extras, {"namespace": "own"})

    assert location == {"kubeconfig": "/config", "namespace": "own"}


def test_connection_with_two_sources_is_refused():
    with pytest.raises(towline.InvalidInput, match="only one of"):
        towline.airflow._connection.location_of({"in_cluster": True, "kube_config_path": "/config"}, {})


def test_in_cluster_connection_uses_the_account_of_its_pod(monkeypatch, tmp_path):
    connection = towline.airflow._connection
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with pytest.raises(towline.InvalidInput, match="does not run in a pod"):
        connection.location_of({"in_cluster": True}, {})

    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    monkeypatch.setattr(connection, "SERVICE_ACCOUNT", tmp_path)
    (tmp_path / "namespace").write_text("ml")
    config = json.loads(Path(connection.location_of({"in_cluster": True}, {})["kubeconfig"]).read_text())

    assert config["clusters"][0]["cluster"]["server"] == "https://[::1]:6443"
    assert config["users"][0]["user"] == {"tokenFile": str(tmp_path / "token")}
    assert config["contexts"][0]["context"]["namespace"] == "ml"
