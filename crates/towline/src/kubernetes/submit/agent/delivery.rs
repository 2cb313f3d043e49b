//! Adds the agent to a job, once the cluster has shown that the job can run with it.

use super::config_map;
use super::nodes::Nodes;
use super::recent::Recent;
use crate::error::{Error, Result};
use crate::kubernetes::http::{Api, Failure};
use crate::kubernetes::objects::ClusterClient;
use crate::kubernetes::submit::admission::{Trial, fit_by_dry_runs};
use crate::kubernetes::submit::create::creation_error;
use crate::plan::{Guess, Plan, program_for};
use serde_json::{Value, json};
use towline_agent::PROGRAMS;
use towline_core::InputError;
use towline_core::job_files::FilesAnnotation;
use towline_core::lifecycle::admission::{self, Adaptation};
use towline_core::lifecycle::agent::{Choice, Evidence};
use towline_core::object::{meta, template_of};
use towline_core::render::agent::{self, Delivery};
use towline_core::status::Reason;
use towline_core::syntax::names;

/// What a namespace makes of pods that have the agent.
#[derive(Clone, PartialEq)]
enum Consent {
    Given,
    /// Given, though perhaps only to a pod that meets the `restricted` standard and so is not root's.
    MaybeRestricted,
    /// The user may not ask, so only a job's first pod can show it.
    Unknown,
    Refused(String),
}

/// A job that has got the agent.
pub struct Delivered {
    pub guess: Option<Guess>,
    pub awaits_client: bool,
    pub warning: Option<&'static str>,
    /// Set if the namespace may yet refuse its pod, to the key for [`AgentDelivery::note_first_pod`].
    pub unconfirmed: Option<String>,
}

#[derive(Default)]
pub struct AgentDelivery {
    nodes: Nodes,
    /// By namespace and architecture.
    copies: Recent<Result<(), InputError>>,
    consents: Recent<Consent>,
}

/// What decides the node and the user of a job's pod.
fn guess_key(cluster: &ClusterClient, object: &Value) -> String {
    let pod = &template_of(object)["spec"];
    let placement = ["nodeSelector", "affinity", "tolerations"].map(|field| &pod[field]);
    let facts = json!([cluster.info.address, meta(object, "namespace"), pod["containers"][0]["image"], placement]);
    names::derived_id(&facts.to_string())
}

async fn ask_consent(api: &Api, plan: &Plan, plain: &Value, delivery: &Delivery) -> Result<Consent> {
    let mut with_agent = plain.clone();
    agent::add(&mut with_agent, &plan.options, &plan.context, delivery)?;
    let mut adaptation = Adaptation::default();
    Ok(match fit_by_dry_runs(api, &mut adaptation, &mut with_agent).await {
        Trial::Unasked => Consent::Unknown,
        Trial::Refused(refusal) if !admission::may_pass(&refusal) => {
            // A job that is refused with no agent too is left to meet that by itself, as it would have.
            match fit_by_dry_runs(api, &mut Adaptation::default(), &mut plain.clone()).await {
                Trial::Refused(other) if !admission::may_pass(&other) => Consent::Unknown,
                _ => Consent::Refused(refusal),
            }
        }
        _ if adaptation.is_restricted() => Consent::MaybeRestricted,
        _ => Consent::Given,
    })
}

impl AgentDelivery {
    /// Adds the agent where it can be. That it cannot is an error only if the plan needs it.
    pub async fn deliver(&self, cluster: &ClusterClient, plan: &Plan, object: &mut Value) -> Result<Option<Delivered>> {
        if !plan.needs_agent() && agent::check(object, &plan.options).is_err() {
            return Ok(None);
        }
        plan.check_agent_fits(object)?;
        match self.add(cluster, plan, object).await {
            Err(error) if !plan.needs_agent() && error.reason() == Some(Reason::AgentFailed) => {
                tracing::debug!("the job runs with no agent: {error}");
                Ok(None)
            }
            added => added.map(Some),
        }
    }

    /// Takes in whether the first pod of a job that was unconfirmed was refused, and in which words.
    pub fn note_first_pod(&self, key: String, refusal: Option<String>) {
        self.consents.set(key, refusal.map_or(Consent::MaybeRestricted, Consent::Refused));
    }

    async fn choose(&self, api: &Api, evidence: Evidence<'_>) -> Result<Choice, InputError> {
        let candidates = evidence.candidates();
        if candidates.is_empty() {
            return Err(Plan::no_program());
        }
        if let Some(choice) = evidence.without_nodes() {
            return Ok(choice);
        }
        let of_all_nodes = match self.nodes.only_architecture(api, &template_of(evidence.object)["spec"]).await {
            Some(name) => {
                Some(candidates.into_iter().find(|candidate| *candidate == name).ok_or_else(Plan::no_program)?)
            }
            None => None,
        };
        evidence.with_nodes(of_all_nodes).ok_or_else(|| InputError::new("the architecture of its node is not known"))
    }

    async fn add(&self, cluster: &ClusterClient, plan: &Plan, object: &mut Value) -> Result<Delivered> {
        let api = &*cluster.api;
        let namespace = meta(object, "namespace");
        let key = guess_key(cluster, object);
        let earlier = plan.guesses.as_ref().and_then(|guesses| guesses.get(&key));
        let built: Vec<_> = PROGRAMS.iter().map(|program| program.architecture).collect();
        let can_restart = plan.can_restart() && agent::runs_once(object);
        let evidence =
            Evidence { object, built: &built, earlier: earlier.as_ref(), can_restart, is_needed: plan.needs_agent() };
        let choice = self.choose(api, evidence).await.map_err(|obstacle| plan.without_agent(obstacle))?;
        let architecture = choice.architecture();
        let program = program_for(architecture).ok_or_else(|| plan.without_agent(Plan::no_program()))?.bytes;
        let mut delivery = Delivery {
            config_map: agent::config_map_name(program),
            pinned_to: matches!(choice, Choice::Pinned(_)).then(|| architecture.to_owned()),
            may_guess: false,
            shows_terminal: plan.call.shows_terminal,
        };

        let has_files = FilesAnnotation::on(object).is_some();
        let consent_key = format!("{namespace}/{has_files}/{:?}", delivery.pinned_to);
        let (copy, consent) = tokio::join!(
            self.copies.get(format!("{namespace}/{architecture}"), config_map::ensure(api, namespace, program)),
            self.consents.get(consent_key.clone(), ask_consent(api, plan, object, &delivery)),
        );
        copy.map_err(|failure| copy_error(api, plan, object, failure))?
            .map_err(|obstacle| plan.without_agent(obstacle))?;
        let consent = consent?;
        if let Consent::Refused(refusal) = consent {
            return Err(
                plan.without_agent(InputError::new(format!("the namespace refuses a pod that has it: {refusal}")))
            );
        }

        delivery.may_guess = evidence.may_guess() && consent == Consent::Given;
        let guesses = plan.guesses.clone().filter(|_| evidence.may_guess());
        let warning = agent::add(object, &plan.options, &plan.context, &delivery)?;
        Ok(Delivered {
            guess: guesses.map(|guesses| Guess { guesses, key, architecture }),
            awaits_client: agent::awaits_client(object, &plan.options, delivery.shows_terminal),
            warning,
            unconfirmed: (consent == Consent::Unknown).then_some(consent_key),
        })
    }
}

/// Trouble with the cluster as a whole is the job's own, and a webhook that is down only for ConfigMaps is not.
fn copy_error(api: &Api, plan: &Plan, object: &Value, failure: Failure) -> Error {
    match failure.code() {
        Some(408 | 429 | 500..) => {
            plan.without_agent(InputError::new(format!("its ConfigMap cannot be had: {failure}")))
        }
        _ => creation_error(api, object, failure),
    }
}
