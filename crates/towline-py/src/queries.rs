//! The keywords of Python's `list`, `logs` and `prune`, turned into the library's options.

use crate::convert::from_json;
use serde::Deserialize;
use std::time::Duration;
use towline::{Error, Follow, ListOptions, PruneOptions, State};
use towline_core::syntax::{choice, duration, quantity};

fn parse_duration(keyword: &str, text: &str) -> Result<Duration, Error> {
    Ok(duration::parse(text).map_err(|error| error.within(keyword))?)
}

#[derive(Deserialize)]
pub struct ListQuery {
    selector: String,
    states: Vec<String>,
    all_namespaces: bool,
    pub all_clusters: bool,
    history: bool,
}

impl ListQuery {
    pub fn options(self) -> Result<ListOptions, Error> {
        let mut options =
            ListOptions::default().selector(self.selector).all_namespaces(self.all_namespaces).history(self.history);
        for state in &self.states {
            let name = choice(state, &State::NAMES).map_err(|error| error.within("state"))?;
            options = options.state(from_json(&format!("{name:?}"))?);
        }
        Ok(options)
    }
}

#[derive(Deserialize)]
struct LogQuery {
    follow: bool,
    tail: Option<usize>,
    since: Option<String>,
    container: Option<String>,
    attempt: Option<u32>,
    index: Option<u32>,
}

pub fn log_options(query: &str) -> Result<Follow, Error> {
    let LogQuery { follow, tail, since, container, attempt, index } = from_json(query)?;
    let since = since.map(|text| parse_duration("since", &text)).transpose()?;
    let mut options = Follow::default().present_only(!follow);
    options = tail.into_iter().fold(options, Follow::tail);
    options = since.into_iter().fold(options, Follow::since);
    options = container.into_iter().fold(options, Follow::container);
    options = attempt.into_iter().fold(options, Follow::attempt);
    Ok(index.into_iter().fold(options, Follow::index))
}

pub fn prune_options(older_than: Option<&str>, max_size: Option<&str>, dry_run: bool) -> Result<PruneOptions, Error> {
    let mut options = PruneOptions::default().dry_run(dry_run);
    if let Some(text) = older_than {
        options = options.older_than(parse_duration("older_than", text)?);
    }
    if let Some(text) = max_size {
        options = options.max_bytes(quantity::bytes(text).map_err(|error| error.within("max_size"))? as u64);
    }
    Ok(options)
}
