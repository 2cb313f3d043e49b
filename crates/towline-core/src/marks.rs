//! The labels and annotations that Towline puts on objects.

/// Label: the process that built the job, so that one watch serves all of its jobs.
pub const RUNNER: &str = "towline.dev/runner";
/// Annotation: the submission that created the object, so that it can be adopted after a lost reply.
pub const SUBMISSION: &str = "towline.dev/submission";
/// Annotation: a digest of what the job does, which tells whether two submissions are the same work.
pub const WORK: &str = "towline.dev/work";
/// Annotation: a digest of the caller's idempotency key.
pub const KEY: &str = "towline.dev/key";
/// Annotation: why Towline is deleting the job, so that every observer reports the same outcome.
pub const STOP: &str = "towline.dev/stop";
/// Annotation: the main container, as kubectl reads it.
pub const MAIN_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
/// Annotation on a bare Pod: the containers that it was submitted with. A Job has them in its template.
pub const CONTAINERS: &str = "towline.dev/containers";
/// The start of the name of a Secret that carries `--secret`.
pub const SECRET_PREFIX: &str = "towline-env";
/// Annotation: the caller's own related resources, so that every observer's events have them.
pub const RELATED: &str = "towline.dev/related";
/// Annotation: the job's own command, unless that repeats a variable's value.
pub const COMMAND: &str = "towline.dev/command";
/// Annotation: what travels with the job, for `fetch` and `rerun`.
pub const FILES: &str = "towline.dev/cargo";
/// Annotation on pods: an array's own indexes, where they are not Kubernetes' 0, 1, 2 and so on.
pub const INDEXES: &str = "towline.dev/indexes";
/// Annotation on pods: Kubernetes' index, which is a position among those.
pub const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";
/// The start of the name of a Secret that carries `--send` and `--each`.
pub const FILES_SECRET_PREFIX: &str = "towline-cargo";
/// The init container that puts a job's files and its task's variables in place.
pub const SETUP_CONTAINER: &str = "towline-setup";
/// The container that holds a job's outputs until they are fetched.
pub const HOLD_CONTAINER: &str = "towline-hold";
/// The init container that lends its BusyBox to those two, where they run in the job's own image.
pub const TOOLS_CONTAINER: &str = "towline-tools";
/// All the containers that Towline adds to a pod.
pub const HELPERS: [&str; 3] = [TOOLS_CONTAINER, SETUP_CONTAINER, HOLD_CONTAINER];
/// Label: the queue in which Kueue keeps a job.
pub const KUEUE_QUEUE: &str = "kueue.x-k8s.io/queue-name";
/// Label, and a Pod's scheduling gate: the service that has created the job and not yet released it.
pub const HELD: &str = "towline.dev/held";
/// Annotation: who gave the job to a service.
pub const SUBMITTER: &str = "towline.dev/submitter";
/// Annotation: a digest of a supporting object and of who brought it to a service.
pub const SUPPORT_DIGEST: &str = "towline.dev/brought";
/// Annotation: the UID of the CronJob that a Job was copied from, and that does not own it.
pub const CRON_JOB: &str = "towline.dev/cronjob";
/// Label on a job, its pods and the agent's ConfigMap: which build of the agent they have. Annotation on a job:
/// what a copy needs to know of it.
pub const AGENT: &str = "towline.dev/agent";
/// Annotation on a Job whose pods are workers: how it would run its tasks with a pod for each.
pub const WORKERS: &str = "towline.dev/workers";
/// Label on a warm pod and its Job: a digest of all that a run must share with it.
pub const WARM: &str = "towline.dev/warm";
/// Label on the same: a digest of who may reuse it.
pub const OWNER: &str = "towline.dev/owner";
/// Labels that tie a pod to its Job.
pub const CONTROLLER_LABELS: [&str; 4] =
    ["batch.kubernetes.io/controller-uid", "controller-uid", "batch.kubernetes.io/job-name", "job-name"];
/// The start of the name of the agent's ConfigMap.
pub const AGENT_PREFIX: &str = "towline-agent";
/// Where the agent is in a container.
pub const AGENT_PATH: &str = "/.towline-agent/towline-agent";
