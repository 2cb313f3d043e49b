//! The values of the options that have no language of their own.

use super::{choice, duration, names, quantity};
use crate::{InputError, quoted};

const IF_EXISTS_RULES: &[&str] = &["replace", "rename", "attach", "fail"];
const INTERRUPT_ACTIONS: &[&str] = &["cancel", "detach"];
const SIDECAR_ACTIONS: &[&str] = &["wait", "stop"];
const AGENT_MODES: &[&str] = &["auto", "on", "off"];
const PULL_POLICIES: &[&str] = &["Always", "IfNotPresent", "Never"];
const RESTART_POLICIES: &[&str] = &["Never", "OnFailure"];
const DNS_POLICIES: &[&str] = &["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"];

/// The words that the option with this name takes. It is empty for one that takes any text.
pub fn choices_of(field: &str) -> &'static [&'static str] {
    match field {
        "if_exists" => IF_EXISTS_RULES,
        "on_interrupt" => INTERRUPT_ACTIONS,
        "sidecars" => SIDECAR_ACTIONS,
        "agent" => AGENT_MODES,
        "pull" => PULL_POLICIES,
        "restart_policy" => RESTART_POLICIES,
        "dns_policy" => DNS_POLICIES,
        _ => &[],
    }
}

/// A key and its value.
pub type Pair = (String, String);

/// What to do when a job's name is taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfExists {
    /// Replace a finished job, and refuse an active one.
    Replace,
    /// Replace a finished job, and take another name beside an active one.
    Rename,
    /// Follow the existing job if it is the same work.
    Attach,
    /// Always refuse.
    Fail,
}

impl IfExists {
    /// Reads `--if-exists`.
    pub fn parse(text: &str) -> Result<Self, InputError> {
        Ok(match choice(text, IF_EXISTS_RULES)? {
            "replace" => Self::Replace,
            "rename" => Self::Rename,
            "attach" => Self::Attach,
            _ => Self::Fail,
        })
    }
}

/// What a signal to the submitter does to its job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnInterrupt {
    /// The job is cancelled.
    Cancel,
    /// The job goes on.
    Detach,
}

impl OnInterrupt {
    /// Reads `--on-interrupt`.
    pub fn parse(text: &str) -> Result<Self, InputError> {
        Ok(if choice(text, INTERRUPT_ACTIONS)? == "cancel" { Self::Cancel } else { Self::Detach })
    }
}

/// What becomes of a pod's other containers when its main one ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sidecars {
    /// The job goes on until they end.
    Wait,
    /// The job ends, and they are stopped.
    Stop,
}

impl Sidecars {
    /// Reads `--sidecars`.
    pub fn parse(text: &str) -> Result<Self, InputError> {
        Ok(if choice(text, SIDECAR_ACTIONS)? == "wait" { Self::Wait } else { Self::Stop })
    }
}

/// Whether a job's command runs under the agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AgentMode {
    /// Where it can, or where an option needs it.
    Auto,
    /// Always, or else the job is refused.
    On,
    /// Never.
    Off,
}

impl AgentMode {
    /// Reads `--agent`.
    pub fn parse(text: &str) -> Result<Self, InputError> {
        Ok(match choice(text, AGENT_MODES)? {
            "auto" => Self::Auto,
            "on" => Self::On,
            _ => Self::Off,
        })
    }
}

/// A port of a job, and the port of this machine that leads to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Port {
    /// 0 for any that is free.
    pub local: u16,
    /// The job's.
    pub remote: u16,
}

impl Port {
    /// Reads `[LOCAL:]PORT`. As with kubectl, an empty LOCAL is any that is free.
    pub fn parse(text: &str) -> Result<Self, InputError> {
        let (local, remote) = text.split_once(':').unwrap_or((text, text));
        let local = if local.is_empty() { Ok(0) } else { local.parse() };
        match (local, remote.parse()) {
            (Ok(local), Ok(remote @ 1..)) => Ok(Self { local, remote }),
            _ => Err(InputError::expected(text, "PORT or LOCAL:PORT, each up to 65535")),
        }
    }
}

/// Reads `--setup`, which becomes one argument of a program. Linux takes none over 128 KiB.
pub fn script(text: &str) -> Result<String, InputError> {
    crate::limits::check_count(text.len(), 100_000, "bytes in the script")?;
    if text.contains('\0') {
        return Err(InputError::new("it holds a NUL character, which no program can receive"));
    }
    Ok(text.to_owned())
}

/// How long the cluster keeps a finished Job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ttl {
    /// For this many seconds.
    Seconds(u64),
    /// Until someone deletes it.
    Never,
}

impl Ttl {
    /// Reads `--ttl`.
    pub fn parse(text: &str) -> Result<Self, InputError> {
        if text == "never" { Ok(Self::Never) } else { duration::seconds(text).map(Self::Seconds) }
    }
}

/// How long a pod keeps its outputs.
#[derive(Debug, Clone, PartialEq)]
pub struct Hold {
    /// The time.
    pub seconds: u64,
    /// The same as it was written, which the job notes for its copies.
    pub text: String,
}

impl Hold {
    /// Reads `--hold`.
    pub fn parse(text: &str) -> Result<Self, InputError> {
        Ok(Self { seconds: duration::seconds(text)?, text: text.to_owned() })
    }
}

/// An object whose keys all become variables.
#[derive(Debug, Clone, PartialEq)]
pub enum EnvSource {
    /// The Secret of this name.
    Secret(String),
    /// The ConfigMap of this name.
    ConfigMap(String),
}

impl EnvSource {
    /// Reads `--env-from`.
    pub fn parse(text: &str) -> Result<Self, InputError> {
        match text.split_once('/') {
            Some(("secret", name)) => object_name(name).map(Self::Secret),
            Some(("configmap", name)) => object_name(name).map(Self::ConfigMap),
            _ => Err(InputError::expected(text, "secret/NAME or configmap/NAME")),
        }
    }
}

/// A variable whose value is one key of a Secret.
#[derive(Debug, Clone, PartialEq)]
pub struct SecretKey {
    /// The variable's name.
    pub variable: String,
    /// The Secret's name.
    pub secret: String,
    /// The key.
    pub key: String,
}

impl SecretKey {
    /// Reads `--secret-env`.
    pub fn parse(text: &str) -> Result<Self, InputError> {
        let (variable, source) = text.split_once('=').unwrap_or((text, ""));
        let (secret, key) = source.split_once('/').unwrap_or_default();
        let is_key = !key.is_empty() && names::variable(&format!("_{key}")).is_ok();
        if !is_key || names::object_name(secret).is_err() {
            // The source stays out of the message: it may be a value, passed here by mistake.
            return Err(InputError::new(format!("{} is not set as K=SECRET/KEY", quoted(variable))));
        }
        Ok(Self { variable: names::variable(variable)?.to_owned(), secret: secret.to_owned(), key: key.to_owned() })
    }
}

/// Who a container runs as.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct User {
    /// The user's number.
    pub uid: i32,
    /// The group's number, if one was given.
    pub gid: Option<i32>,
}

impl User {
    /// Reads `--user`.
    pub fn parse(text: &str) -> Result<Self, InputError> {
        let id = |number: &str| {
            let id = number.parse().ok().filter(|id| *id >= 0);
            id.ok_or_else(|| InputError::expected(text, "UID or UID:GID in numbers"))
        };
        match text.split_once(':') {
            Some((uid, gid)) => Ok(Self { uid: id(uid)?, gid: Some(id(gid)?) }),
            None => Ok(Self { uid: id(text)?, gid: None }),
        }
    }
}

fn owned((key, value): (&str, &str)) -> Pair {
    (key.to_owned(), value.to_owned())
}

pub(crate) fn short_name(text: &str) -> Result<String, InputError> {
    names::short_name(text).map(str::to_owned)
}

pub(crate) fn object_name(text: &str) -> Result<String, InputError> {
    names::object_name(text).map(str::to_owned)
}

pub(crate) fn queue_name(text: &str) -> Result<String, InputError> {
    names::job_name(text).map(str::to_owned)
}

pub(crate) fn job_name(text: &str) -> Result<String, InputError> {
    let name = names::job_name(text).map_err(|error| error.hint("--prefix makes a valid name from any text"))?;
    Ok(name.to_owned())
}

pub(crate) fn label(text: &str) -> Result<Pair, InputError> {
    names::label(text).map(owned)
}

/// A label that a user may put on a job.
pub(crate) fn own_label(text: &str) -> Result<Pair, InputError> {
    let (key, value) = label(text)?;
    if key.starts_with("towline.dev/") {
        return Err(InputError::new(format!("{} is one of Towline's own", quoted(&key))));
    }
    Ok((key, value))
}

pub(crate) fn annotation(text: &str) -> Result<Pair, InputError> {
    let (key, value) = names::pair(text)?;
    Ok(owned((names::label_key(key)?, value)))
}

pub(crate) fn related(text: &str) -> Result<Pair, InputError> {
    let (role, name) = names::pair(text)?;
    Ok(owned((names::short_name(role)?, name)))
}

pub(crate) fn placeholder(text: &str) -> Result<Pair, InputError> {
    text.split_once('=').map(owned).ok_or_else(|| InputError::expected(text, "KEY=VALUE"))
}

/// A size, checked and kept as it was written.
pub(crate) fn size(text: &str) -> Result<String, InputError> {
    quantity::bytes(text).map(|_| text.to_owned())
}

pub(crate) fn pull_policy(text: &str) -> Result<&'static str, InputError> {
    // Docker's spellings work too.
    let spelling = if text == "missing" { "IfNotPresent".to_owned() } else { text.replace('-', "") };
    choice(&spelling, PULL_POLICIES)
}

pub(crate) fn restart_policy(text: &str) -> Result<&'static str, InputError> {
    choice(text, RESTART_POLICIES)
}

pub(crate) fn dns_policy(text: &str) -> Result<&'static str, InputError> {
    choice(text, DNS_POLICIES)
}

/// Capabilities with commas between them, as Kubernetes spells them.
pub(crate) fn capabilities(text: &str) -> Result<Vec<String>, InputError> {
    let capability = |text: &str| {
        let upper = text.to_ascii_uppercase();
        let name = upper.strip_prefix("CAP_").unwrap_or(&upper);
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_uppercase() || c == '_') {
            return Err(InputError::expected(text, "a capability such as SYS_PTRACE"));
        }
        Ok(name.to_owned())
    };
    text.split(',').map(capability).collect()
}

pub(crate) fn positive_seconds(text: &str) -> Result<u64, InputError> {
    match duration::seconds(text)? {
        0 => Err(InputError::expected(text, "a duration of 1s or more")),
        seconds => Ok(seconds),
    }
}

pub(crate) fn share(text: &str) -> Result<f64, InputError> {
    let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or_else(|| InputError::expected(text, "a share from 0 to 1, such as 0.1"))
}

pub(crate) fn priority(priority: u32) -> Result<u32, InputError> {
    if priority <= 100 { Ok(priority) } else { Err(InputError::new(format!("{priority} is not from 0 to 100"))) }
}

fn count_up_to(count: u32, most: u32) -> Result<u32, InputError> {
    let is_valid = (1..=most).contains(&count);
    is_valid.then_some(count).ok_or_else(|| InputError::expected(&count.to_string(), &format!("1 to {most}")))
}

pub(crate) fn workers(count: u32) -> Result<u32, InputError> {
    const MOST_WORKERS: u32 = 1000;
    count_up_to(count, MOST_WORKERS)
}

pub(crate) fn parallel(count: u32) -> Result<u32, InputError> {
    count_up_to(count, super::indexes::MOST_TASKS as u32)
}

pub(crate) fn slots(count: u32) -> Result<u32, InputError> {
    count_up_to(count, towline_protocol::work::MOST_SLOTS)
}

pub(crate) fn retries(count: u32) -> Result<u32, InputError> {
    if i32::try_from(count).is_ok() { Ok(count) } else { Err(InputError::new(format!("{count} is too many"))) }
}
