"""The function that mops runs in the pod."""

import workload
from thds.mops import pure


@pure.magic(blob_root=f"file://{workload.FOLDER}/store", pipeline_id="compare")
def work() -> None:
    workload.exit_zero_on_sigterm()
    workload.work()
