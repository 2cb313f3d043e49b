//! Whether a plan's jobs get the agent, and what it is told when they cannot.

use super::Plan;
use crate::error::{Error, ErrorKind, Result};
use crate::store::Guesses;
use serde_json::Value;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use towline_agent::{PROGRAMS, Program};
use towline_core::InputError;
use towline_core::lifecycle::agent::{EarlierGuess, Evidence};
use towline_core::manifest::copy;
use towline_core::render::agent::{self, AgentAnnotation, Delivery};
use towline_core::status::Reason;
use towline_core::syntax::values::AgentMode;

/// The agent for an architecture, if this build has it.
pub fn program_for(architecture: &str) -> Option<&'static Program> {
    PROGRAMS.iter().find(|program| program.architecture == architecture)
}

/// The name of its ConfigMap, which takes a digest of all of it.
pub(super) fn config_map_of(program: &Program) -> &'static str {
    static NAMES: LazyLock<Vec<String>> =
        LazyLock::new(|| PROGRAMS.iter().map(|program| agent::config_map_name(program.bytes)).collect());
    let position = PROGRAMS.iter().position(|other| other.architecture == program.architecture);
    position.map_or("", |position| &NAMES[position])
}

/// What was guessed for a job's agent: its node's architecture, or that its user may write anywhere.
#[derive(Clone)]
pub struct Guess {
    pub guesses: Arc<Guesses>,
    pub key: String,
    pub architecture: &'static str,
}

impl Guess {
    /// Remembers whether the agent ran, and whether the job has to be started again.
    pub fn note(&self, was_right: bool, was_restarted: bool) {
        let architecture = self.architecture.to_owned();
        self.guesses.note(&self.key, EarlierGuess { architecture, was_right, was_restarted });
    }
}

impl Plan {
    /// Whether its jobs are refused if they get no agent.
    pub fn needs_agent(&self) -> bool {
        !self.options.flags_that_need_agent().is_empty()
    }

    /// Whether they get it where they can. A manifest is left as it is unless an option needs the agent.
    pub fn wants_agent(&self) -> bool {
        let is_default = self.documents.is_none() || self.source_had_agent;
        self.needs_agent() || (is_default && self.options.agent != Some(AgentMode::Off))
    }

    /// Whether its caller stays, and can submit it a second time. What it has read from a pipe would be missing then.
    pub fn can_restart(&self) -> bool {
        let files = self.spec.env_file.iter().chain(&self.spec.patch).chain(&self.spec.each);
        let reads_only_files = self.spec.filename.is_empty() && files.map(Path::new).all(Path::is_file);
        let reads_stdin = self.options.stdin == Some(true);
        self.call.can_restart && !self.lifetime.detach_on_interrupt && reads_only_files && !reads_stdin
    }

    /// The refusal of a job that needs the agent and cannot have it.
    pub fn without_agent(&self, obstacle: InputError) -> Error {
        let flags = self.options.flags_that_need_agent().join(", ");
        let message = format!("Towline's agent is needed for {flags}, but {}", obstacle.message);
        let error = Error::refused(Reason::AgentFailed, message);
        obstacle.hint.into_iter().fold(error, Error::with_hint)
    }

    /// Fails unless the agent can be added to this Job or Pod, as far as that shows without a cluster.
    pub fn check_agent_fits(&self, object: &Value) -> Result<()> {
        let obstacle = agent::check(object, &self.options).err();
        obstacle.map_or(Ok(()), |obstacle| Err(self.without_agent(obstacle).with_kind(ErrorKind::Invalid)))
    }

    pub(super) fn check_agent_options(&self) -> Result<()> {
        let flags = self.options.flags_that_need_agent().join(", ");
        if self.call.sends_only_objects && self.needs_agent() {
            return Err(Error::invalid(format!("a submission by SQS cannot have {flags}")).with_hint("use --service"));
        }
        if self.options.agent == Some(AgentMode::Off) && self.needs_agent() {
            return Err(Error::invalid(format!("Towline's agent is needed for {flags}, and --agent is off")));
        }
        if self.call.is_detached && (self.options.stdin == Some(true) || !self.options.port.is_empty()) {
            return Err(Error::invalid("--stdin and --port need a client that stays").with_hint(super::call::USE_RUN));
        }
        if self.options.stdin == Some(true) && self.spec.each.as_deref() == Some("-") {
            return Err(Error::invalid("--stdin and `--each -` would both read stdin"));
        }
        Ok(())
    }

    /// Gives a copy what the agent did for its source, or asks for what cannot be copied.
    pub(super) fn inherit_agent(&mut self, source: &Value) -> Result<()> {
        let Some(annotation) = AgentAnnotation::on(source) else { return Ok(()) };
        self.source_had_agent = true;
        let keep_failed = annotation.keep_failed.filter(|_| self.may_inherit_extras());
        self.edit_spec(|spec| {
            spec.setup = spec.setup.take().or_else(|| agent::setup_script(source));
            spec.keep_failed = spec.keep_failed.take().or(keep_failed.map(|seconds| format!("{seconds}s")));
        })?;
        self.inherit_workers(source)?;
        self.ask_for_inputs(annotation.has_stdin, annotation.has_setup)
    }

    /// Whether a copy keeps `--sync` and `--keep-failed`, which it can run without.
    pub(super) fn may_inherit_extras(&self) -> bool {
        self.options.agent != Some(AgentMode::Off)
    }

    /// A copy must not run on empty input, or without its setup, as if nothing were missing.
    pub(super) fn ask_for_inputs(&self, had_stdin: bool, had_setup: bool) -> Result<()> {
        if had_stdin && self.spec.stdin.is_none() {
            return Err(Error::invalid("the job read its stdin, which was not stored")
                .with_hint("pass -i and the input again, or --stdin=false to run it with none"));
        }
        if had_setup && self.spec.setup.is_none() {
            copy::ask_for(&["--setup SCRIPT".to_owned()])?;
        }
        self.check_agent_options()
    }

    /// The objects as a dry run shows them, with no cluster asked. The agent is shown only if it is asked for.
    pub async fn objects_for_dry_run(&self) -> Result<Vec<Value>> {
        let mut bundle = self.transformed(self.bundle()?).await?;
        for workload in &mut bundle.workloads {
            self.show_agent(&mut workload.document.object)?;
        }
        Ok(bundle.objects().cloned().collect())
    }

    /// Checks the options that need the agent. For `--agent on` and kept pods, it adds that as for the likeliest node.
    pub fn show_agent(&self, object: &mut Value) -> Result<()> {
        if self.needs_agent() {
            self.check_agent_fits(object)?;
        }
        if self.options.agent != Some(AgentMode::On) && !self.keeps_pods() {
            return Ok(());
        }
        self.add_likeliest_agent(object)
    }

    /// The Job or Pod as it will be if it gets the agent, with no cluster asked. None if it is not going to.
    pub fn preview_agent(&self, object: &Value) -> Result<Option<Value>> {
        if self.needs_agent() {
            self.check_agent_fits(object)?;
        } else if !self.wants_agent() || agent::check(object, &self.options).is_err() {
            return Ok(None);
        }
        let mut preview = object.clone();
        match self.add_likeliest_agent(&mut preview) {
            Err(error) if self.needs_agent() => Err(error),
            added => Ok(added.is_ok().then_some(preview)),
        }
    }

    fn add_likeliest_agent(&self, object: &mut Value) -> Result<()> {
        let built: Vec<_> = PROGRAMS.iter().map(|program| program.architecture).collect();
        let evidence = Evidence { object, built: &built, earlier: None, can_restart: true, is_needed: true };
        let program = evidence.candidates().first().and_then(|architecture| program_for(architecture));
        let program = program.ok_or_else(|| self.without_agent(Self::no_program()))?;
        let delivery = Delivery { config_map: config_map_of(program).to_owned(), ..Delivery::default() };
        agent::add(object, &self.options, &self.context, &delivery)?;
        Ok(())
    }

    /// The obstacle for a job whose architecture this build has no agent for.
    pub fn no_program() -> InputError {
        InputError::new("this build of Towline has none for the job's architecture")
            .hint("add Rust's Linux target for it with rustup, and build Towline again")
    }
}
