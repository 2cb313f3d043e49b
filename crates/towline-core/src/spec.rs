//! The job description.

use crate::option::{Definition, Layered, Scope, Shape, job_options};

job_options! {
    "What" {
        image: Text, Project, "IMAGE", "The container image";
        registry: Text, User, "PREFIX", "Put this before an image that names no registry";
        pull: Text, User, "POLICY", "When to pull the image: Always, IfNotPresent or Never";
        keep_entrypoint: Switch, User, "", "Pass COMMAND to the image's entrypoint as its arguments";
        shell: Switch, Call, "", "Run COMMAND as one `/bin/sh -c` string";
        workdir: Text, User, "PATH", "The folder that COMMAND starts in";
        pod: Switch, User, "", "Create a bare Pod, with no Job";
        container: Text, Call, "NAME", "The name of the main container";
    }
    "Name" {
        name: Text, Call, "NAME", "The job's exact name";
        prefix: Text, User, "TEXT", "The start of the job's name; a unique suffix is added";
        key: Text, Call, "KEY", "Submitting the same key again gives the same job";
        if_exists: Text, User, "RULE", "When the name is taken: replace (a finished job; the default), rename, attach or fail";
        label: List, Project, "K=V", "Label the job and its pods";
        annotation: List, User, "K=V", "Annotate the job and its pods";
    }
    "Environment" {
        env: List, Project, "K[=V]", "Set a variable; K alone passes on the caller's";
        env_file: List, User, "PATH", "Set the variables in a file of K=V lines";
        env_from: List, User, "KIND/NAME", "Set every key of secret/NAME or configmap/NAME";
        secret_env: List, User, "K=SECRET/KEY", "Set a variable from a key of a Secret";
        secret: List, User, "K", "Pass on the caller's variable through a Secret that the job owns";
    }
    "Resources" {
        cpu: Text, Project, "REQUEST[:LIMIT]", "CPUs, such as 2, 500m:2 or :2";
        memory: Text, Project, "REQUEST[:LIMIT]", "Memory, such as 512Mi or 1Gi:4Gi; a request alone is also the limit";
        disk: Text, Project, "REQUEST[:LIMIT]", "Local disk, such as 10Gi or 1Gi:5Gi";
        gpu: Count, Project, "N", "NVIDIA GPUs; also tolerates their taint and enlarges /dev/shm";
        shm_size: Text, Project, "SIZE", "The size of /dev/shm";
    }
    "Placement" {
        node_selector: List, Project, "K=V", "Run only on nodes with this label";
        affinity: List, Project, "EXPR", "Run only on nodes that match, such as `zone in (a,b)`, `gpu`, `!gpu` or `cores>8`";
        tolerate: List, Project, "K[=V][:EFFECT]", "Allow nodes with this taint";
        spot: Switch, Project, "", "Allow the spot nodes of AKS and GKE, and survive disruptions";
        priority_class: Text, Project, "NAME", "The pods' PriorityClass";
        priority: Count, User, "0-100", "In a service's queue, higher goes first (default 0)";
        kueue: Text, Project, "QUEUE", "Wait in this Kueue queue";
    }
    "Security" {
        service_account: Text, User, "NAME", "The pods' service account";
        cap_add: List, User, "CAPABILITY", "Add a Linux capability";
        cap_drop: List, User, "CAPABILITY", "Drop a Linux capability, or ALL";
        user: Text, User, "UID[:GID]", "Run as this user and group";
        fs_group: Count, User, "GID", "The group that owns mounted volumes";
        volume: List, User, "KIND[/SOURCE]:PATH[:ro]", "Mount `host//FOLDER`, `empty[/SIZE]`, `configmap/NAME`, `secret/NAME`, `claim/NAME` or `token[/AUDIENCE]`";
        pull_secret: List, User, "NAME", "A Secret with the registry's credentials";
    }
    "Lifetime" {
        retries: Count, Project, "N", "How often to try again after a failure (default 0)";
        survive_disruptions: Switch, Project, "", "Evictions and preemptions don't use up retries";
        deadline: Text, Project, "DURATION", "The cluster ends the job after this long, waiting and all attempts included";
        start_timeout: Text, Project, "DURATION", "End the job if it has not started by then";
        grace: Text, Project, "DURATION", "The time between SIGTERM and SIGKILL (default 30s)";
        ttl: Text, Project, "DURATION", "How long the cluster keeps the finished job (default 3d), or never";
        on_interrupt: Text, Project, "ACTION", "What Ctrl-C does to the job: cancel (the default) or detach";
        sidecars: Text, Project, "ACTION", "When the main container ends: wait for the others (the default) or stop them";
        create_namespace: Switch, Project, "", "Create the namespace if it is missing";
    }
    "Many tasks" {
        array: Text, Call, "INDEXES[%LIMIT]", "Run a task for each index, as TOWLINE_INDEX: 0-99, 1,4,7-9 or 0-100:5; %10 runs ten at once";
        each: Text, Call, "FILE", "Run a task for each line, as TOWLINE_ITEM, or for each row of a .csv or .tsv, under its headers";
        task_deadline: Text, Project, "DURATION", "End each attempt of a task after this long";
        fail_fast: Switch, Project, "", "Stop all tasks once one has failed for good";
        log_fraction: Text, User, "SHARE", "Follow only this share of the pods, such as 0.1, and the last lines of those that fail";
    }
    "Files" {
        send: List, Call, "PATH[:DEST]", "Put a file or folder in the job before its command starts";
        fetch: List, Call, "PATH[:DEST]", "Bring a file or folder back when the command ends";
        hold: Text, Project, "DURATION", "How long a pod keeps its outputs for `towline fetch` (default 10m)";
        force: Switch, Call, "", "Let --fetch overwrite files; let --from run beside an active run that its CronJob forbids";
    }
    "Pod" {
        restart_policy: Text, User, "POLICY", "Never (the default) tries again in a new pod, OnFailure in the same one";
        dns_policy: Text, User, "POLICY", "ClusterFirst, ClusterFirstWithHostNet, Default or None";
        share_process_namespace: Switch, User, "", "Let the pod's containers see each other's processes";
    }
    "Events" {
        related: List, User, "ROLE=NAME", "Add a related resource to each of the job's events";
    }
    "Manifests" {
        filename: List, Call, "PATH", "Run the manifests in a file, in a folder, or on stdin (-)";
        from: Text, Call, "KIND/NAME", "Run a copy of cronjob/NAME, job/NAME or pod/NAME";
        set: List, Call, "K=V", "Fill `{{K}}` in the manifests";
        patch: List, Call, "PATH", "Merge a file into the jobs, as `kubectl patch` does";
        failed: Switch, Call, "", "In a copy of an array, run only the tasks that did not succeed";
    }
}

impl JobSpec {
    /// A job that runs `command`.
    pub fn new(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: command.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}

/// Leaves the values out, since variables may be secret.
impl std::fmt::Debug for JobSpec {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("JobSpec").field("options", &options_set(self)).finish_non_exhaustive()
    }
}
