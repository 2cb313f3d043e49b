//! The job description, and the table of its options.

use crate::InputError;
use crate::option::{Definition, Layered, Property, Scope, Shape, job_options, parse_value};
use crate::syntax::indexes::{self, Array};
use crate::syntax::paths::Fetch;
use crate::syntax::placement::{self, Requirement};
use crate::syntax::quantity::Bounds;
use crate::syntax::values::{
    self, AgentMode, EnvSource, Hold, IfExists, OnInterrupt, Pair, Port, SecretKey, Sidecars, Ttl, User,
};
use crate::syntax::volume::{self, Volume};
use crate::syntax::{duration, names};
use serde_json::Value;
use std::time::Duration;

job_options! {
    "What" {
        image: Text, Project, [],
            "IMAGE", "The container image";
        registry: Text, User, [Local, AlwaysDefaulted, WithoutJob],
            "PREFIX", "Put this before an image that names no registry";
        pull: Text(&'static str = values::pull_policy), User, [],
            "POLICY", "When to pull the image: Always, IfNotPresent or Never";
        keep_entrypoint: Switch, User, [],
            "", "Pass COMMAND to the image's entrypoint as its arguments";
        shell: Switch, Call, [Local, PerRun],
            "", "Run COMMAND as one `/bin/sh -c` string";
        workdir: Text, User, [Local],
            "PATH", "The folder that COMMAND starts in";
        setup: Text(String = values::script), Project, [Local, Repeated, NeedsAgent, ShapesAgent, PerRun],
            "SCRIPT", "Run this with `/bin/sh -c` in each pod, after the files have arrived and before COMMAND";
        pod: Switch, User, [],
            "", "Create a bare Pod, with no Job";
        container: Text(String = values::short_name), Call, [Local, Repeated, ShapesAgent],
            "NAME", "The name of the main container";
    }
    "Terminal" {
        stdin: Switch, Call, [Local, NeedsAgent, ShapesAgent, PerRun],
            "", "Connect stdin, stdout and stderr directly, byte for byte";
        tty: Switch, Call, [Local, NeedsAgent, ShapesAgent, PerRun],
            "", "Give COMMAND a terminal";
        port: List(Port = Port::parse), Call, [Local, PerRun],
            "[LOCAL:]PORT", "Forward a port of the job to loopback, while attached";
        keep_failed: Text(u64 = values::positive_seconds), Project, [Local, Repeated, NeedsAgent, ShapesAgent, PerRun],
            "DURATION", "Keep the container for this long after a failure, for `exec` and `cp`";
        agent: Text(AgentMode = AgentMode::parse), User, [Local, Repeated, ShapesAgent],
            "MODE", "Whether COMMAND runs under Towline's agent: auto (the default), on or off";
    }
    "Name" {
        name: Text(String = values::job_name), Call, [Local, PerRun],
            "NAME", "The job's exact name";
        prefix: Text, User, [Local, PerRun],
            "TEXT", "The start of the job's name; a unique suffix is added";
        key: Text, Call, [Local, PerRun],
            "KEY", "Submitting the same key again gives the same job";
        if_exists: Text(IfExists = IfExists::parse), User, [Local, Enforced, AlwaysDefaulted, PerRun],
            "RULE", "When the name is taken: replace (a finished job; the default), rename, attach or fail";
        label: List(Pair = values::own_label), Project, [Local, Repeated, WithoutJob],
            "K=V", "Label the job and its pods";
        annotation: List(Pair = values::annotation), User, [OnePerLine],
            "K=V", "Annotate the job and its pods";
    }
    "Environment" {
        env: List, Project, [Local, OnePerLine, PerRun],
            "K[=V]", "Set a variable; K alone passes on the caller's";
        env_file: List, User, [Local, ReadByCaller, Path, PerRun],
            "PATH", "Set the variables in a file of K=V lines";
        env_from: List(EnvSource = EnvSource::parse), User, [],
            "KIND/NAME", "Set every key of secret/NAME or configmap/NAME";
        secret_env: List(SecretKey = SecretKey::parse), User, [],
            "K=SECRET/KEY", "Set a variable from a key of a Secret";
        secret: List, User, [Local, ReadByCaller, PerRun],
            "K", "Pass on the caller's variable through a Secret that the job owns";
    }
    "Resources" {
        cpu: Text(Bounds = Bounds::of_cpus), Project, [],
            "REQUEST[:LIMIT]", "CPUs, such as 2, 500m:2 or :2";
        memory: Text(Bounds = Bounds::of_bytes), Project, [],
            "REQUEST[:LIMIT]", "Memory, such as 512Mi or 1Gi:4Gi; a request alone is also the limit";
        disk: Text(Bounds = Bounds::of_bytes), Project, [],
            "REQUEST[:LIMIT]", "Local disk, such as 10Gi or 1Gi:5Gi";
        gpu: Count, Project, [],
            "N", "NVIDIA GPUs; also tolerates their taint and enlarges /dev/shm";
        shm_size: Text(String = values::size), Project, [],
            "SIZE", "The size of /dev/shm";
    }
    "Placement" {
        node_selector: List(Pair = values::label), Project, [],
            "K=V", "Run only on nodes with this label";
        affinity: List(Requirement = Requirement::parse), Project, [OnePerLine],
            "EXPR", "Run only on nodes that match, such as `zone in (a,b)`, `gpu`, `!gpu` or `cores>8`";
        tolerate: List(Value = placement::toleration), Project, [],
            "K[=V][:EFFECT]", "Allow nodes with this taint";
        spot: Switch, Project, [],
            "", "Allow the spot nodes of AKS and GKE, and survive disruptions";
        priority_class: Text(String = values::object_name), Project, [],
            "NAME", "The pods' PriorityClass";
        priority: Count(u32 = values::priority), User, [AlwaysDefaulted, PerRun],
            "0-100", "In a service's queue, higher goes first (default 0)";
        kueue: Text(String = values::queue_name), Project, [],
            "QUEUE", "Wait in this Kueue queue";
    }
    "Security" {
        service_account: Text(String = values::object_name), User, [],
            "NAME", "The pods' service account";
        restricted: Switch, User, [],
            "", "Meet the restricted Pod Security Standard, as user 65534 unless the job names one";
        cap_add: List(Vec<String> = values::capabilities), User, [],
            "CAPABILITY", "Add a Linux capability";
        cap_drop: List(Vec<String> = values::capabilities), User, [],
            "CAPABILITY", "Drop a Linux capability, or ALL";
        user: Text(User = User::parse), User, [],
            "UID[:GID]", "Run as this user and group";
        fs_group: Count, User, [],
            "GID", "The group that owns mounted volumes";
        volume: List(Volume = volume::parse), User, [],
            "KIND[/SOURCE]:PATH[:ro]", "Mount `host//FOLDER`, `empty[/SIZE]`, `configmap/NAME`, `secret/NAME`, `claim/NAME` or `token[/AUDIENCE]`";
        pull_secret: List(String = values::object_name), User, [],
            "NAME", "A Secret with the registry's credentials";
    }
    "Lifetime" {
        retries: Count(u32 = values::retries), Project, [Local, Repeated, PerRun],
            "N", "How often to try again after a failure (default 0)";
        survive_disruptions: Switch, Project, [],
            "", "Evictions and preemptions don't use up retries";
        deadline: Text(u64 = values::positive_seconds), Project, [Local, Repeated, PerRun],
            "DURATION", "The cluster ends the job after this long, waiting and all attempts included";
        start_timeout: Text(Duration = duration::parse), Project, [Local, Enforced, AlwaysDefaulted, PerRun],
            "DURATION", "End the job if it has not started by then";
        grace: Text(u64 = duration::seconds), Project, [Local, Repeated, PerRun],
            "DURATION", "The time between SIGTERM and SIGKILL (default 30s)";
        ttl: Text(Ttl = Ttl::parse), Project, [PerRun],
            "DURATION", "How long the cluster keeps the finished job (default 3d), or never";
        on_interrupt: Text(OnInterrupt = OnInterrupt::parse), Project, [Local, AlwaysDefaulted, PerRun],
            "ACTION", "What Ctrl-C does to the job: cancel (the default) or detach";
        sidecars: Text(Sidecars = Sidecars::parse), Project, [Enforced, AlwaysDefaulted, PerRun],
            "ACTION", "When the main container ends: wait for the others (the default) or stop them";
        create_namespace: Switch, Project, [Enforced, AlwaysDefaulted, WithoutJob],
            "", "Create the namespace if it is missing";
    }
    "Many tasks" {
        array: Text(Array = indexes::array), Call, [Local, Repeated],
            "INDEXES[%LIMIT]", "Run a task for each index, as TOWLINE_INDEX: 0-99, 1,4,7-9 or 0-100:5; %10 runs ten at once";
        each: Text, Call, [Local, ReadByCaller],
            "FILE", "Run a task for each line, as TOWLINE_ITEM, or for each row of a .csv or .tsv, under its headers";
        parallel: Count(u32 = values::parallel), Project, [Local, PerRun],
            "N", "Run at most this many tasks at once; the same as %N in --array";
        task_deadline: Text(u64 = values::positive_seconds), Project, [Local, Repeated, PerRun],
            "DURATION", "End each attempt of a task after this long";
        fail_fast: Switch, Project, [Local, Repeated, PerRun],
            "", "Stop all tasks once one has failed for good";
        log_fraction: Text(f64 = values::share), User, [Enforced, AlwaysDefaulted, PerRun],
            "SHARE", "Follow only this share of the pods, such as 0.1, and the last lines of those that fail";
    }
    "Kept pods" {
        warm: Switch, Project, [Local, NeedsAgent, ShapesAgent],
            "", "Run in a pod that is kept for the next run";
        workers: Count(u32 = values::workers), Project, [Local, NeedsAgent, ShapesAgent],
            "N", "Let the tasks of --array or --each share this many pods";
        slots: Count(u32 = values::slots), Project, [Local, ShapesAgent],
            "N", "How many tasks a worker runs at once (default: its CPU request in whole cores, or 1)";
        idle: Text(u64 = values::positive_seconds), User, [Local, ShapesAgent],
            "DURATION", "How long a warm pod or a worker waits for work before it ends itself (default 10m)";
    }
    "Files" {
        send: List, Project, [Local, ReadByCaller, PerRun],
            "PATH[:DEST]", "Put a file or folder in the job before its command starts";
        fetch: List(Fetch = Fetch::parse), Project, [Local, Repeated, ShapesAgent, PerRun],
            "PATH[:DEST]", "Bring a file or folder back when the command ends";
        hold: Text(Hold = Hold::parse), Project, [Local, AlwaysDefaulted, WithoutJob, ShapesAgent, PerRun],
            "DURATION", "How long a pod keeps its outputs for `towline fetch` (default 10m)";
        sync: Text(u64 = values::positive_seconds), Call, [Local, Repeated, NeedsAgent, ShapesAgent, PerRun],
            "DURATION", "Copy what has changed under --fetch this often, while attached";
        force: Switch, Call, [Local, PerRun],
            "", "Let --fetch overwrite files; let --from run beside an active run that its CronJob forbids";
    }
    "Pod" {
        restart_policy: Text(&'static str = values::restart_policy), User, [PerRun],
            "POLICY", "Never (the default) tries again in a new pod, OnFailure in the same one";
        dns_policy: Text(&'static str = values::dns_policy), User, [],
            "POLICY", "ClusterFirst, ClusterFirstWithHostNet, Default or None";
        share_process_namespace: Switch, User, [],
            "", "Let the pod's containers see each other's processes";
    }
    "Events" {
        related: List(Pair = values::related), User, [Local, PerRun],
            "ROLE=NAME", "Add a related resource to each of the job's events";
    }
    "Manifests" {
        filename: List, Call, [ReadByCaller, WithoutJob],
            "PATH", "Run the manifests in a file, in a folder, or on stdin (-)";
        from: Text, Call, [Local, PerRun],
            "KIND/NAME", "Run a copy of cronjob/NAME, job/NAME or pod/NAME";
        set: List(Pair = values::placeholder), Call, [ReadByCaller, WithoutJob],
            "K=V", "Fill `{{K}}` in the manifests";
        patch: List, Call, [ReadByCaller, WithoutJob],
            "PATH", "Merge a file into the jobs, as `kubectl patch` does";
        failed: Switch, Call, [Local, PerRun],
            "", "In a copy of an array, run only the tasks that did not succeed";
    }
}

impl JobSpec {
    /// A job that runs `command`.
    pub fn new(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: command.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}

/// Moves `--parallel` into `--array`, as its `%N`, so that all other code has one place to look.
pub fn fold_parallel(spec: &mut JobSpec) -> Result<(), InputError> {
    let Some(limit) = spec.parallel.take() else { return Ok(()) };
    parse_value("parallel", limit, values::parallel)?;
    let (indexes, own_limit) = indexes::split_limit(spec.array.as_deref().unwrap_or_default());
    if own_limit.is_some_and(|own| own != limit.to_string()) {
        return Err(InputError::new("--parallel and the %N of --array give different limits").hint("pass one of them"));
    }
    spec.array = Some(format!("{indexes}%{limit}"));
    Ok(())
}

impl JobOptions {
    /// Checks every option of `spec`, and completes the image with the registry.
    pub fn parse(spec: &JobSpec) -> Result<Self, InputError> {
        let mut options = parse_each(spec)?;
        if let Some(image) = &options.image {
            options.image = Some(parse_value("image", image, |image| names::image(image, spec.registry.as_deref()))?);
        }
        if options.key.as_deref() == Some("") {
            return Err(InputError::new("--key is empty"));
        }
        if options.command.iter().any(|word| word.contains('\0')) {
            return Err(InputError::new("COMMAND holds a NUL character, which no program can receive"));
        }
        Ok(options)
    }

    /// The program and the arguments that are run.
    pub fn argv(&self) -> Result<Vec<String>, InputError> {
        match self.shell {
            Some(true) if self.command.is_empty() => Err(InputError::new("--shell needs a COMMAND")),
            Some(true) => Ok(vec!["/bin/sh".into(), "-c".into(), self.command.join(" ")]),
            _ => Ok(self.command.clone()),
        }
    }

    /// Whether the caller chose the job's name, so that `--if-exists` decides a collision.
    pub fn has_fixed_name(&self) -> bool {
        self.name.is_some() || self.key.is_some()
    }

    /// The flags in effect that need the agent.
    pub fn flags_that_need_agent(&self) -> Vec<String> {
        let demand = (self.agent == Some(AgentMode::On)).then(|| "--agent on".to_owned());
        let options = self.in_effect.iter().filter(|option| option.has(Property::NeedsAgent));
        options.map(|option| format!("--{}", option.key())).chain(demand).collect()
    }

    /// The flags of the given options that `is_wanted` picks.
    pub fn flags(&self, is_wanted: impl Fn(&Definition) -> bool) -> Vec<String> {
        self.given.iter().filter(|option| is_wanted(option)).map(|option| format!("--{}", option.key())).collect()
    }
}

/// Leaves the values out, since variables may be secret.
impl std::fmt::Debug for JobSpec {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("JobSpec")
            .field("options", &given(self).map(Definition::key).collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}
