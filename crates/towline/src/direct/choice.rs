//! Picks one of several clusters for a new job.

use crate::error::{Error, ErrorKind, Result};
use crate::kubernetes::{Kubernetes, Load};
use std::sync::Arc;
use towline_core::status::Reason;

/// A cluster's name, and its load or the reason why that is unknown.
pub type Survey = (String, Result<(Load, Arc<Kubernetes>)>);

/// The cluster that has a job of the same name, else the least busy one that fits; and the grounds, for people.
/// If none fits now, any may yet grow, as a node pool does from zero.
pub fn least_loaded(surveys: &[Survey]) -> Result<(Arc<Kubernetes>, String)> {
    let mut errors = surveys.iter().filter_map(|(_, answer)| answer.as_ref().err());
    if let Some(error) = errors.find(|error| error.kind() == ErrorKind::Invalid) {
        return Err(error.clone());
    }
    let grounds = surveys.iter().map(describe).collect::<Vec<_>>().join("; ");
    let answered = surveys.iter().filter_map(|(_, answer)| answer.as_ref().ok());
    let rank = |load: &Load| (!load.has_namesake, load.fits == Some(false), load.waiting, load.fits.is_none());
    match answered.min_by_key(|(load, _)| rank(load)) {
        Some((load, best)) if load.fits == Some(false) && !load.has_namesake => {
            Ok((best.clone(), format!("{grounds}; so the job waits for a node to be added")))
        }
        Some((_, best)) => Ok((best.clone(), grounds)),
        None => Err(Error::refused(Reason::Unreachable, format!("no cluster can take the job: {grounds}"))
            .with_hint("run `towline doctor` to check each cluster")),
    }
}

fn describe((name, answer): &Survey) -> String {
    match answer {
        Ok((Load { has_namesake: true, .. }, _)) => format!("{name} has a job of this name"),
        Ok((Load { fits: Some(false), .. }, _)) => format!("{name} has no node that fits the job"),
        Ok((Load { waiting, fits: None, .. }, _)) => format!("{name} has {waiting} waiting, and hides its nodes"),
        Ok((Load { waiting, .. }, _)) => format!("{name} has {waiting} waiting"),
        Err(error) => format!("{name} cannot be read ({error})"),
    }
}
