"""Makes one call with mops. It imports only the shim that it uses, since imports count in the cost."""

import sys
from typing import Any

import memoized
from thds.mops import pure
from thds.mops.pure.core import file_blob_store
from workload import CASE, FOLDER

VARIABLES = {"PYTHONPATH": str(FOLDER)}


def towline_shim() -> Any:
    import towline.mops

    return towline.mops.shim(
        image=CASE["image"],
        namespace=CASE["namespace"],
        env=VARIABLES,
        memory=CASE["memory"],
        volume=f"host/{FOLDER}:{FOLDER}",
        **CASE["options"],
    )


def peer_shim() -> Any:
    # The published package lacks these two modules, and cannot be imported unless they are marked as missing.
    sys.modules.update(dict.fromkeys(["thds.mops.k8s.thds_std", "thds.mops.k8s.thds_std_gpu"]))
    from kubernetes import client
    from thds.core import config
    from thds.mops import k8s

    def mount_folder(job: client.V1Job) -> client.V1Job:
        pod = job.spec.template.spec
        pod.volumes = [client.V1Volume(name="run", host_path=client.V1HostPathVolumeSource(path=str(FOLDER)))]
        pod.containers[0].volume_mounts = [client.V1VolumeMount(name="run", mount_path=str(FOLDER))]
        return job

    # Cost tracking is a further process, which can ask Azure for prices.
    for name, value in {"mops.k8s.cost.enabled": False, **CASE["options"]}.items():
        config.config_by_name(name).set_global(value)
    return k8s.shim(
        CASE["image"],
        namespace=CASE["namespace"],
        env_vars=VARIABLES,
        node_narrowing={"resource_limits": {"memory": CASE["memory"]}},
        transform_job=mount_folder,
    )


if __name__ == "__main__":
    file_blob_store.MOPS_ROOT.set_global(FOLDER / "store")
    pure.magic.shim(towline_shim() if CASE["is_towline"] else peer_shim(), memoized)
    try:
        memoized.work()
    except Exception as error:
        (FOLDER / "error").write_text(f"{type(error).__name__}: {error}")
        raise
