// The public Rust API of the last release. `scripts/check-release --record` writes this file.

use super::checks::*;
use towline::{Attempt, CallbackError, Check, Client, Container, Counters, DryRun, Error, ErrorKind, Event, EventData, Executor, ExecutorOptions, Follow, Gap, JobFailed, JobHandle, JobSpec, JobStatus, Kind, KnownTask, Launcher, Line, ListOptions, Listing, Notice, Outcome, Output, OwnedLine, Phase, PortForward, Process, ProcessControl, PruneOptions, Pruned, Reason, ResourceUse, Setting, Settings, SettingsBuilder, Sink, Source, Stage, State, Submission, Task, TaskCounts, TaskEvent, Transfer, Transition, Update, Updates, Usage};

traits!(Attempt: Clone + Debug + DeserializeOwned + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
fields!(Attempt { pod: String, node: Option<String>, index: Option<u32>, state: State, exit_code: Option<i32>, reason: Option<Reason>, message: Option<String>, duration_seconds: Option<f64>, usage: Option<Usage> });

alias!(CallbackError = Box<dyn std::error::Error + Send + Sync>);

traits!(Check: Clone + Debug + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
fields!(Check { cluster: String, name: String, is_ok: bool, is_required: bool, detail: String, hint: Option<String> });

traits!(Client: Clone + Debug + Send + Sync + Unpin);
functions! {
    Client::connect() -> impl Future<Output = Result<Client, Error>> + Send;
    Client::new(settings: Settings) -> impl Future<Output = Client> + Send;
    Client::submit(this: &Client, spec: JobSpec) -> impl Future<Output = Result<JobHandle, Error>> + Send;
    Client::run(this: &Client, spec: JobSpec) -> impl Future<Output = Result<Outcome, Error>> + Send;
    Client::counters(this: &Client) -> Counters;
    Client::sink(this: &Client, url: &str) -> Result<Sink, Error>;
    Client::apply(this: &Client, spec: JobSpec) -> impl Future<Output = Result<Submission, Error>> + Send;
    Client::apply_detached(this: &Client, spec: JobSpec) -> impl Future<Output = Result<Submission, Error>> + Send;
    Client::dry_run(this: &Client, spec: JobSpec, dry_run: DryRun) -> impl Future<Output = Result<Vec<Value>, Error>> + Send;
    Client::job(this: &Client, name: &str) -> impl Future<Output = Result<JobHandle, Error>> + Send;
    Client::logs(this: &Client, name: &str, follow: Follow) -> Updates;
    Client::handle(this: &Client, status: &JobStatus) -> JobHandle;
    Client::list(this: &Client, options: ListOptions) -> impl Future<Output = Result<Vec<JobStatus>, Error>> + Send;
    Client::list_all_clusters(this: &Client, options: ListOptions) -> impl Future<Output = Result<Listing, Error>> + Send;
    Client::doctor(this: &Client) -> impl Future<Output = Result<Vec<Check>, Error>> + Send;
    Client::prune(this: &Client, options: PruneOptions) -> impl Future<Output = Result<Pruned, Error>> + Send;
}

traits!(Container: Clone + Debug + Send + Sync + Unpin);
functions! {
    Container::pod(this: &Container) -> &str;
    Container::exec(this: &Container, command: impl IntoIterator<Item = impl Into<String>> + Send) -> impl Future<Output = Result<Process, Error>> + Send;
    Container::exec_in_terminal(this: &Container, command: impl IntoIterator<Item = impl Into<String>> + Send, columns: u16, rows: u16) -> impl Future<Output = Result<Process, Error>> + Send;
    Container::copy_from(this: &Container, path: &str, destination: impl AsRef<Path> + Send) -> impl Future<Output = Result<PathBuf, Error>> + Send;
    Container::copy_to(this: &Container, source: impl AsRef<Path> + Send, path: &str) -> impl Future<Output = Result<(), Error>> + Send;
}

traits!(Counters: Clone + Copy + Debug + Default + Eq + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
fields!(Counters { launched: u64, unfinished: u64, failed: u64 });

traits!(DryRun: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
variants!(DryRun { Client, Server });

traits!(Error: Clone + Debug + Display + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe + std::error::Error);
functions! {
    Error::kind(this: &Error) -> ErrorKind;
    Error::reason(this: &Error) -> Option<Reason>;
    Error::hint(this: &Error) -> Option<&str>;
}

traits!(ErrorKind: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
variants!(ErrorKind { Invalid, NotFound, Refused, Unreachable, Unknown, TimedOut, Store });

traits!(Event: Clone + Debug + DeserializeOwned + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
fields!(Event { kind: String, specversion: String, id: String, source: String, subject: String, time: Timestamp, follows: Option<String>, data: EventData });

traits!(EventData: Clone + Debug + DeserializeOwned + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
fields!(EventData { is_final: bool, succeeded: Option<bool>, exit_code: Option<i32>, reason: Option<Reason>, message: Option<String>, resource: BTreeMap<String, String>, related: Vec<BTreeMap<String, String>> });

traits!(Executor: Debug + Send + Sync + Unpin);
functions! {
    Executor::start(launcher: Launcher, options: ExecutorOptions) -> Result<(Executor, impl Stream<Item = TaskEvent> + Send + Unpin + use<>), Error>;
    Executor::run(this: &Executor, spec: JobSpec, metadata: Value) -> impl Future<Output = Result<String, Error>> + Send;
    Executor::kill(this: &Executor, id: &str) -> impl Future<Output = Result<bool, Error>> + Send;
    Executor::reconcile(this: &Executor, task: KnownTask) -> impl Future<Output = Result<Task, Error>> + Send;
    Executor::task(this: &Executor, id: &str) -> Option<Task>;
    Executor::job(this: &Executor, id: &str) -> Option<JobHandle>;
    Executor::forget(this: &Executor, id: &str) -> ();
    Executor::stop(this: &Executor) -> impl Future<Output = ()> + Send;
}

traits!(ExecutorOptions: Clone + Debug + Default + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
functions! {
    ExecutorOptions::known(this: ExecutorOptions, tasks: impl IntoIterator<Item = KnownTask>) -> ExecutorOptions;
    ExecutorOptions::raw_objects(this: ExecutorOptions, raw_objects: bool) -> ExecutorOptions;
    ExecutorOptions::store_output(this: ExecutorOptions, store_output: bool) -> ExecutorOptions;
}

traits!(Follow: Clone + Debug + Default + Send + Sync + Unpin);
functions! {
    Follow::present_only(this: Follow, present_only: bool) -> Follow;
    Follow::sink(this: Follow, sink: Sink) -> Follow;
    Follow::quietly(this: Follow) -> Follow;
    Follow::without_logs(this: Follow) -> Follow;
    Follow::log_fraction(this: Follow, share: f64) -> Follow;
    Follow::until_main_ends(this: Follow, until_main_ends: bool) -> Follow;
    Follow::timeout(this: Follow, timeout: Duration) -> Follow;
    Follow::tail(this: Follow, lines: usize) -> Follow;
    Follow::since(this: Follow, age: Duration) -> Follow;
    Follow::container(this: Follow, name: impl Into<String>) -> Follow;
    Follow::attempt(this: Follow, attempt: u32) -> Follow;
    Follow::index(this: Follow, index: u32) -> Follow;
}

traits!(Gap: Clone + Debug + Default + DeserializeOwned + Display + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
fields!(Gap { job: String, pod: String, container: String, from: Timestamp, to: Timestamp, certain: bool, cause: String });

traits!(JobFailed: Clone + Debug + Display + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe + std::error::Error);
fields!(JobFailed { exit_code: i32, reason: Option<Reason>, last_lines: Vec<String>, status: Box<JobStatus> });

traits!(JobHandle: Clone + Debug + Send + Sync + Unpin);
functions! {
    JobHandle::name(this: &JobHandle) -> &str;
    JobHandle::namespace(this: &JobHandle) -> &str;
    JobHandle::kind(this: &JobHandle) -> Kind;
    JobHandle::uid(this: &JobHandle) -> &str;
    JobHandle::is_history(this: &JobHandle) -> bool;
    JobHandle::is_new(this: &JobHandle) -> bool;
    JobHandle::cluster(this: &JobHandle) -> &str;
    JobHandle::status(this: &JobHandle) -> impl Future<Output = Result<JobStatus, Error>> + Send;
    JobHandle::updates(this: &JobHandle, follow: Follow) -> Updates;
    JobHandle::lines(this: &JobHandle) -> impl Stream<Item = Result<OwnedLine, Error>> + Send + Unpin + use<>;
    JobHandle::events(this: &JobHandle) -> impl Stream<Item = Result<Event, Error>> + Send + Unpin + use<>;
    JobHandle::wait(this: &JobHandle) -> impl Future<Output = Result<Outcome, Error>> + Send;
    JobHandle::wait_with(this: &JobHandle, follow: Follow, progress: impl FnMut(&JobStatus) + Send) -> impl Future<Output = Result<Outcome, Error>> + Send;
    JobHandle::fetch(this: &JobHandle, folder: impl AsRef<Path> + Send, overwrite: bool) -> impl Future<Output = Result<Vec<PathBuf>, Error>> + Send;
    JobHandle::cancel(this: &JobHandle) -> impl Future<Output = Result<(), Error>> + Send;
    JobHandle::delete(this: &JobHandle) -> impl Future<Output = Result<(), Error>> + Send;
    JobHandle::purge(this: &JobHandle) -> impl Future<Output = Result<(), Error>> + Send;
    JobHandle::container(this: &JobHandle, index: Option<u32>) -> impl Future<Output = Result<Container, Error>> + Send;
    JobHandle::attach(this: &JobHandle) -> impl Future<Output = Result<Process, Error>> + Send;
    JobHandle::forward_port(this: &JobHandle, local: u16, port: u16, index: Option<u32>) -> impl Future<Output = Result<PortForward, Error>> + Send;
    JobHandle::forwarded_ports(this: &JobHandle) -> &[PortForward];
    JobHandle::resource_use(this: &JobHandle) -> impl Future<Output = Result<Vec<ResourceUse>, Error>> + Send;
}

traits!(JobSpec: Clone + Debug + Default + DeserializeOwned + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
fields!(JobSpec { command: Vec<String>, image: Option<String>, registry: Option<String>, pull: Option<String>, keep_entrypoint: Option<bool>, shell: Option<bool>, workdir: Option<String>, setup: Option<String>, pod: Option<bool>, container: Option<String>, stdin: Option<bool>, tty: Option<bool>, port: Vec<String>, keep_failed: Option<String>, agent: Option<String>, name: Option<String>, prefix: Option<String>, key: Option<String>, if_exists: Option<String>, label: Vec<String>, annotation: Vec<String>, env: Vec<String>, env_file: Vec<String>, env_from: Vec<String>, secret_env: Vec<String>, secret: Vec<String>, cpu: Option<String>, memory: Option<String>, disk: Option<String>, gpu: Option<u32>, shm_size: Option<String>, node_selector: Vec<String>, affinity: Vec<String>, tolerate: Vec<String>, spot: Option<bool>, priority_class: Option<String>, priority: Option<u32>, kueue: Option<String>, service_account: Option<String>, restricted: Option<bool>, cap_add: Vec<String>, cap_drop: Vec<String>, user: Option<String>, fs_group: Option<u32>, volume: Vec<String>, pull_secret: Vec<String>, retries: Option<u32>, survive_disruptions: Option<bool>, deadline: Option<String>, start_timeout: Option<String>, grace: Option<String>, ttl: Option<String>, on_interrupt: Option<String>, sidecars: Option<String>, create_namespace: Option<bool>, array: Option<String>, each: Option<String>, parallel: Option<u32>, task_deadline: Option<String>, fail_fast: Option<bool>, log_fraction: Option<String>, warm: Option<bool>, workers: Option<u32>, slots: Option<u32>, idle: Option<String>, send: Vec<String>, fetch: Vec<String>, hold: Option<String>, sync: Option<String>, force: Option<bool>, restart_policy: Option<String>, dns_policy: Option<String>, share_process_namespace: Option<bool>, related: Vec<String>, filename: Vec<String>, from: Option<String>, set: Vec<String>, patch: Vec<String>, failed: Option<bool> });
functions! {
    JobSpec::image(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::registry(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::pull(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::keep_entrypoint(this: JobSpec, on: bool) -> JobSpec;
    JobSpec::shell(this: JobSpec, on: bool) -> JobSpec;
    JobSpec::workdir(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::setup(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::pod(this: JobSpec, on: bool) -> JobSpec;
    JobSpec::container(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::stdin(this: JobSpec, on: bool) -> JobSpec;
    JobSpec::tty(this: JobSpec, on: bool) -> JobSpec;
    JobSpec::port(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::keep_failed(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::agent(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::name(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::prefix(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::key(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::if_exists(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::label(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::annotation(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::env(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::env_file(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::env_from(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::secret_env(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::secret(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::cpu(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::memory(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::disk(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::gpu(this: JobSpec, value: u32) -> JobSpec;
    JobSpec::shm_size(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::node_selector(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::affinity(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::tolerate(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::spot(this: JobSpec, on: bool) -> JobSpec;
    JobSpec::priority_class(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::priority(this: JobSpec, value: u32) -> JobSpec;
    JobSpec::kueue(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::service_account(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::restricted(this: JobSpec, on: bool) -> JobSpec;
    JobSpec::cap_add(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::cap_drop(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::user(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::fs_group(this: JobSpec, value: u32) -> JobSpec;
    JobSpec::volume(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::pull_secret(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::retries(this: JobSpec, value: u32) -> JobSpec;
    JobSpec::survive_disruptions(this: JobSpec, on: bool) -> JobSpec;
    JobSpec::deadline(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::start_timeout(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::grace(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::ttl(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::on_interrupt(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::sidecars(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::create_namespace(this: JobSpec, on: bool) -> JobSpec;
    JobSpec::array(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::each(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::parallel(this: JobSpec, value: u32) -> JobSpec;
    JobSpec::task_deadline(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::fail_fast(this: JobSpec, on: bool) -> JobSpec;
    JobSpec::log_fraction(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::warm(this: JobSpec, on: bool) -> JobSpec;
    JobSpec::workers(this: JobSpec, value: u32) -> JobSpec;
    JobSpec::slots(this: JobSpec, value: u32) -> JobSpec;
    JobSpec::idle(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::send(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::fetch(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::hold(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::sync(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::force(this: JobSpec, on: bool) -> JobSpec;
    JobSpec::restart_policy(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::dns_policy(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::share_process_namespace(this: JobSpec, on: bool) -> JobSpec;
    JobSpec::related(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::filename(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::from(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::set(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::patch(this: JobSpec, value: impl Into<String>) -> JobSpec;
    JobSpec::failed(this: JobSpec, on: bool) -> JobSpec;
    JobSpec::new(command: impl IntoIterator<Item = impl Into<String>>) -> JobSpec;
}

traits!(JobStatus: Clone + Debug + Default + DeserializeOwned + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
fields!(JobStatus { name: String, namespace: String, cluster: String, region: Option<String>, kind: Kind, uid: String, id: String, submitter: String, priority: Option<u32>, position: Option<u32>, state: State, exit_code: Option<i32>, reason: Option<Reason>, message: Option<String>, hint: Option<String>, created_at: Option<Timestamp>, started_at: Option<Timestamp>, finished_at: Option<Timestamp>, duration_seconds: Option<f64>, usage: Option<Usage>, active: u32, succeeded: u32, failed: u32, completions: u32, parallelism: u32, tasks: Option<TaskCounts>, indexes: String, failed_indexes: Vec<u32>, unfinished_indexes: String, labels: BTreeMap<String, String>, images: Vec<String>, command: Vec<String>, history: Vec<Transition>, attempts: Vec<Attempt>, held_by: Vec<String>, warnings: Vec<String> });

traits!(Kind: Clone + Copy + Debug + Default + DeserializeOwned + Display + Eq + Hash + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
variants!(Kind { Job, Pod });

traits!(KnownTask: Clone + Debug + DeserializeOwned + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
fields!(KnownTask { id: String, metadata: Value, phase: Option<Phase> });
functions! {
    KnownTask::new(id: impl Into<String>, metadata: Value) -> KnownTask;
    KnownTask::after(this: KnownTask, phase: Phase) -> KnownTask;
}

traits!(Launcher: Clone + Debug + Send + Sync + Unpin);
functions! {
    Launcher::new(client: &Client, fixed: JobSpec) -> Launcher;
    Launcher::image_from(this: Launcher, find: impl Fn() -> Result<String, CallbackError> + Send + Sync + 'static) -> Launcher;
    Launcher::transform(this: Launcher, change: impl Fn(&mut Value) -> Result<(), CallbackError> + Send + Sync + 'static) -> Launcher;
    Launcher::local(this: Launcher, local: bool) -> Launcher;
    Launcher::submit(this: &Launcher, call: JobSpec) -> impl Future<Output = Result<JobHandle, Error>> + Send;
    Launcher::run(this: &Launcher, call: JobSpec) -> impl Future<Output = Result<Outcome, Error>> + Send;
    Launcher::dry_run(this: &Launcher, call: JobSpec, dry_run: DryRun) -> impl Future<Output = Result<Vec<Value>, Error>> + Send;
}

traits!(Line<'a>: Clone + Copy + Debug + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
fields!(Line<'a> { source: &'a Source, bytes: &'a [u8] });
functions! {
    Line::time(this: &Line<'a>) -> Timestamp;
    Line::text(this: &Line<'a>) -> Cow<'a, str>;
    Line::content(this: &Line<'a>) -> &'a [u8];
}

traits!(ListOptions: Clone + Debug + Default + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
functions! {
    ListOptions::selector(this: ListOptions, selector: impl Into<String>) -> ListOptions;
    ListOptions::state(this: ListOptions, state: State) -> ListOptions;
    ListOptions::all_namespaces(this: ListOptions, all: bool) -> ListOptions;
    ListOptions::history(this: ListOptions, history: bool) -> ListOptions;
}

traits!(Listing: Clone + Debug + Default + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
fields!(Listing { jobs: Vec<JobStatus>, failures: Vec<Error> });

traits!(Notice: Clone + Debug + DeserializeOwned + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
fields!(Notice { is_warning: bool, message: String });

traits!(Outcome: Clone + Debug + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
fields!(Outcome { status: JobStatus, last_lines: Vec<String> });
functions! {
    Outcome::is_success(this: &Outcome) -> bool;
    Outcome::exit_code(this: &Outcome) -> i32;
    Outcome::check(this: Outcome) -> Result<JobStatus, JobFailed>;
}

traits!(Output: Clone + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
functions! {
    Output::source(this: &Output) -> &Source;
    Output::lines(this: &Output) -> impl Iterator<Item = Line<'_>>;
}

traits!(OwnedLine: Clone + Debug + From<Line<'a>> + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
fields!(OwnedLine { source: Source, time: Timestamp, bytes: Vec<u8> });
functions! {
    OwnedLine::text(this: &OwnedLine) -> Cow<'_, str>;
}

traits!(Phase: Clone + Copy + Debug + DeserializeOwned + Eq + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
variants!(Phase { Pending, Running, Succeeded, Failed, Killed, Lost });

traits!(PortForward: Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
functions! {
    PortForward::local_port(this: &PortForward) -> u16;
    PortForward::job_port(this: &PortForward) -> u16;
}

traits!(Process: Debug + Send + Unpin);
fields!(Process { control: ProcessControl, stdin: Box<dyn AsyncWrite + Send + Unpin>, stdout: Box<dyn AsyncRead + Send + Unpin>, stderr: Box<dyn AsyncRead + Send + Unpin> });
functions! {
    Process::communicate(this: Process, input: impl Read + Send + 'static + Send, stdout: impl Write + Send + 'static + Send, stderr: impl Write + Send + 'static + Send) -> impl Future<Output = Result<i32, Error>> + Send;
}

traits!(ProcessControl: Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
functions! {
    ProcessControl::resize(this: &ProcessControl, columns: u16, rows: u16) -> ();
    ProcessControl::signal(this: &ProcessControl, number: u8) -> ();
    ProcessControl::hang_up(this: &ProcessControl) -> ();
    ProcessControl::wait(this: &ProcessControl) -> impl Future<Output = Result<i32, Error>> + Send;
}

traits!(PruneOptions: Clone + Debug + Default + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
functions! {
    PruneOptions::older_than(this: PruneOptions, age: Duration) -> PruneOptions;
    PruneOptions::max_bytes(this: PruneOptions, bytes: u64) -> PruneOptions;
    PruneOptions::dry_run(this: PruneOptions, dry_run: bool) -> PruneOptions;
}

traits!(Pruned: Clone + Debug + Default + DeserializeOwned + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
fields!(Pruned { removed: u64, freed_bytes: u64, kept: u64, kept_bytes: u64 });

traits!(Reason: Clone + Copy + Debug + DeserializeOwned + Display + Eq + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
variants!(Reason { Error, OutOfMemory, Evicted, Preempted, NodeLost, DeadlineExceeded, StartTimeout, ImageUnavailable, MissingConfig, CommandNotFound, CommandNotExecutable, StartError, Unschedulable, QuotaExceeded, Forbidden, Suspended, SidecarRunning, Deleted, Cancelled, Vanished, AlreadyRunning, AlreadyExists, SendFailed, FetchFailed, SetupFailed, ClientLost, AgentFailed, Invalid, Unreachable, Unknown });

traits!(ResourceUse: Clone + Debug + Default + DeserializeOwned + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
fields!(ResourceUse { job: String, pod: String, index: Option<u32>, cpus: Option<f64>, cpu_seconds: Option<f64>, cpu_request: Option<f64>, cpu_limit: Option<f64>, memory_bytes: Option<u64>, peak_memory_bytes: Option<u64>, memory_request_bytes: Option<u64>, memory_limit_bytes: Option<u64> });

traits!(Setting: Clone + Debug + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
fields!(Setting { key: String, value: Option<String>, source: String });

traits!(Settings: Clone + Debug + Send + Sync + Unpin);
functions! {
    Settings::describe(this: &Settings) -> Vec<Setting>;
    Settings::builder() -> SettingsBuilder;
}

traits!(SettingsBuilder: Default + Send + Sync + Unpin);
functions! {
    SettingsBuilder::set(this: SettingsBuilder, key: impl Into<String>, value: impl Into<String>) -> SettingsBuilder;
    SettingsBuilder::profile(this: SettingsBuilder, name: impl Into<String>) -> SettingsBuilder;
    SettingsBuilder::on_notice(this: SettingsBuilder, listener: impl Fn(&Notice) + Send + Sync + 'static) -> SettingsBuilder;
    SettingsBuilder::on_transfer(this: SettingsBuilder, listener: impl Fn(&Transfer) + Send + Sync + 'static) -> SettingsBuilder;
    SettingsBuilder::load(this: SettingsBuilder) -> Result<Settings, Error>;
}

traits!(Sink: Clone + Debug + Send + Sync + Unpin);
functions! {
    Sink::send(this: &Sink, event: &Event) -> impl Future<Output = ()> + Send;
    Sink::flush(this: &Sink) -> impl Future<Output = usize> + Send;
}

traits!(Source: Clone + Debug + Default + DeserializeOwned + Eq + Hash + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
fields!(Source { job: String, pod: String, container: String, attempt: u32, index: Option<u32>, interleaved: bool, is_excerpt: bool, is_injected: bool, shares_pod: bool });

traits!(Stage: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
variants!(Stage { Packing, Sending, Fetching });

traits!(State: Clone + Copy + Debug + Default + DeserializeOwned + Display + Eq + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
variants!(State { Queued, Pending, Running, Succeeded, Failed, Cancelled, Lost });
functions! {
    State::is_final(this: State) -> bool;
}

traits!(Submission: Clone + Debug + Send + Sync + Unpin);
fields!(Submission { jobs: Vec<JobHandle>, resources: Vec<String>, warnings: Vec<String> });

traits!(Task: Clone + Debug + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
fields!(Task { id: String, metadata: Value, node: Option<String>, history: Vec<(Phase, Timestamp)>, is_final: bool });

traits!(TaskCounts: Clone + Copy + Debug + Default + DeserializeOwned + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
fields!(TaskCounts { waiting: u32, running: u32, succeeded: u32, failed: u32 });

traits!(TaskEvent: Clone + Debug + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
fields!(TaskEvent { task_id: String, metadata: Value, phase: Phase, time: Timestamp, is_final: bool, succeeded: Option<bool>, exit_code: Option<i32>, reason: Option<Reason>, message: Option<String>, node: Option<String>, raw: Option<Value> });

traits!(Transfer: Clone + Copy + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
fields!(Transfer { stage: Stage, done: u64, total: Option<u64> });

traits!(Transition: Clone + Debug + DeserializeOwned + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
fields!(Transition { state: State, at: Timestamp });

traits!(Update: Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
variants!(Update { Output(Output), Gap(Gap), Event(Box<Event>), Status(Box<JobStatus>), Notice(Notice), Finished(Box<JobStatus>) });

traits!(Updates: Debug + RefUnwindSafe + Send + Stream<Item = Result<Update, Error>> + Sync + Unpin + UnwindSafe);

traits!(Usage: Clone + Copy + Debug + Default + DeserializeOwned + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
fields!(Usage { peak_memory_bytes: u64, cpu_seconds: f64 });

#[test]
fn json_keys_and_names_are_those_of_the_release() {
    assert_round_trip::<Attempt>(r#"{"pod": "1", "node": "2", "index": 3, "state": "queued", "exitCode": 4, "reason": "Error", "message": "5", "durationSeconds": 6.5, "usage": {"peakMemoryBytes": 7, "cpuSeconds": 8.5}}"#);
    assert_round_trip::<Event>(r#"{"type": "1", "specversion": "2", "id": "3", "source": "4", "subject": "5", "time": "2006-01-01T00:00:00Z", "follows": "7", "data": {"final": true, "succeeded": true, "exitCode": 8, "reason": "Error", "message": "9", "resource": {"key": "10"}, "related": [{"key": "11"}]}}"#);
    assert_round_trip::<EventData>(r#"{"final": true, "succeeded": true, "exitCode": 1, "reason": "Error", "message": "2", "resource": {"key": "3"}, "related": [{"key": "4"}]}"#);
    assert_round_trip::<Gap>(r#"{"job": "1", "pod": "2", "container": "3", "from": "2004-01-01T00:00:00Z", "to": "2005-01-01T00:00:00Z", "certain": true, "cause": "6"}"#);
    assert_round_trip::<JobSpec>(r#"{"command": ["1"], "image": "2", "registry": "3", "pull": "4", "keep-entrypoint": true, "shell": true, "workdir": "5", "setup": "6", "pod": true, "container": "7", "stdin": true, "tty": true, "port": ["8"], "keep-failed": "9", "agent": "10", "name": "11", "prefix": "12", "key": "13", "if-exists": "14", "label": ["15"], "annotation": ["16"], "env": ["17"], "env-file": ["18"], "env-from": ["19"], "secret-env": ["20"], "secret": ["21"], "cpu": "22", "memory": "23", "disk": "24", "gpu": 25, "shm-size": "26", "node-selector": ["27"], "affinity": ["28"], "tolerate": ["29"], "spot": true, "priority-class": "30", "priority": 31, "kueue": "32", "service-account": "33", "restricted": true, "cap-add": ["34"], "cap-drop": ["35"], "user": "36", "fs-group": 37, "volume": ["38"], "pull-secret": ["39"], "retries": 40, "survive-disruptions": true, "deadline": "41", "start-timeout": "42", "grace": "43", "ttl": "44", "on-interrupt": "45", "sidecars": "46", "create-namespace": true, "array": "47", "each": "48", "parallel": 49, "task-deadline": "50", "fail-fast": true, "log-fraction": "51", "warm": true, "workers": 52, "slots": 53, "idle": "54", "send": ["55"], "fetch": ["56"], "hold": "57", "sync": "58", "force": true, "restart-policy": "59", "dns-policy": "60", "share-process-namespace": true, "related": ["61"], "filename": ["62"], "from": "63", "set": ["64"], "patch": ["65"], "failed": true}"#);
    assert_round_trip::<JobStatus>(r#"{"name": "1", "namespace": "2", "cluster": "3", "region": "4", "kind": "Job", "uid": "5", "id": "6", "submitter": "7", "priority": 8, "position": 9, "state": "queued", "exitCode": 10, "reason": "Error", "message": "11", "hint": "12", "createdAt": "2013-01-01T00:00:00Z", "startedAt": "2014-01-01T00:00:00Z", "finishedAt": "2015-01-01T00:00:00Z", "durationSeconds": 16.5, "usage": {"peakMemoryBytes": 17, "cpuSeconds": 18.5}, "active": 19, "succeeded": 20, "failed": 21, "completions": 22, "parallelism": 23, "tasks": {"waiting": 24, "running": 25, "succeeded": 26, "failed": 27}, "indexes": "28", "failedIndexes": [29], "unfinishedIndexes": "30", "labels": {"key": "31"}, "images": ["32"], "command": ["33"], "history": [{"state": "queued", "at": "2034-01-01T00:00:00Z"}], "attempts": [{"pod": "35", "node": "36", "index": 37, "state": "queued", "exitCode": 38, "reason": "Error", "message": "39", "durationSeconds": 40.5, "usage": {"peakMemoryBytes": 41, "cpuSeconds": 42.5}}], "heldBy": ["43"], "warnings": ["44"]}"#);
    assert_json_names(&[(Kind::Job, "Job"), (Kind::Pod, "Pod")]);
    assert_round_trip::<KnownTask>(r#"{"id": "1", "metadata": "2", "phase": "pending"}"#);
    assert_round_trip::<Notice>(r#"{"is_warning": true, "message": "1"}"#);
    assert_json_names(&[(Phase::Pending, "pending"), (Phase::Running, "running"), (Phase::Succeeded, "succeeded"), (Phase::Failed, "failed"), (Phase::Killed, "killed"), (Phase::Lost, "lost")]);
    assert_round_trip::<Pruned>(r#"{"removed": 1, "freedBytes": 2, "kept": 3, "keptBytes": 4}"#);
    assert_json_names(&[(Reason::Error, "Error"), (Reason::OutOfMemory, "OutOfMemory"), (Reason::Evicted, "Evicted"), (Reason::Preempted, "Preempted"), (Reason::NodeLost, "NodeLost"), (Reason::DeadlineExceeded, "DeadlineExceeded"), (Reason::StartTimeout, "StartTimeout"), (Reason::ImageUnavailable, "ImageUnavailable"), (Reason::MissingConfig, "MissingConfig"), (Reason::CommandNotFound, "CommandNotFound"), (Reason::CommandNotExecutable, "CommandNotExecutable"), (Reason::StartError, "StartError"), (Reason::Unschedulable, "Unschedulable"), (Reason::QuotaExceeded, "QuotaExceeded"), (Reason::Forbidden, "Forbidden"), (Reason::Suspended, "Suspended"), (Reason::SidecarRunning, "SidecarRunning"), (Reason::Deleted, "Deleted"), (Reason::Cancelled, "Cancelled"), (Reason::Vanished, "Vanished"), (Reason::AlreadyRunning, "AlreadyRunning"), (Reason::AlreadyExists, "AlreadyExists"), (Reason::SendFailed, "SendFailed"), (Reason::FetchFailed, "FetchFailed"), (Reason::SetupFailed, "SetupFailed"), (Reason::ClientLost, "ClientLost"), (Reason::AgentFailed, "AgentFailed"), (Reason::Invalid, "Invalid"), (Reason::Unreachable, "Unreachable"), (Reason::Unknown, "Unknown")]);
    assert_round_trip::<ResourceUse>(r#"{"job": "1", "pod": "2", "index": 3, "cpus": 4.5, "cpuSeconds": 5.5, "cpuRequest": 6.5, "cpuLimit": 7.5, "memoryBytes": 8, "peakMemoryBytes": 9, "memoryRequestBytes": 10, "memoryLimitBytes": 11}"#);
    assert_round_trip::<Source>(r#"{"job": "1", "pod": "2", "container": "3", "attempt": 4, "index": 5, "interleaved": true, "is_excerpt": true, "is_injected": true, "shares_pod": true}"#);
    assert_json_names(&[(State::Queued, "queued"), (State::Pending, "pending"), (State::Running, "running"), (State::Succeeded, "succeeded"), (State::Failed, "failed"), (State::Cancelled, "cancelled"), (State::Lost, "lost")]);
    assert_round_trip::<TaskCounts>(r#"{"waiting": 1, "running": 2, "succeeded": 3, "failed": 4}"#);
    assert_round_trip::<Transition>(r#"{"state": "queued", "at": "2001-01-01T00:00:00Z"}"#);
    assert_round_trip::<Usage>(r#"{"peakMemoryBytes": 1, "cpuSeconds": 2.5}"#);
}
