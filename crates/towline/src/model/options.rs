//! The options of the client's calls.

use towline_core::status::State;

/// Who checks a job that is not to be created.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum DryRun {
    /// Towline alone, with no cluster.
    Client,
    /// The API server too, which also fills in its defaults.
    Server,
}

/// Which jobs [`crate::Client::list`] gives. The default is all that the namespace has.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ListOptions {
    pub(crate) selector: String,
    pub(crate) states: Vec<State>,
    pub(crate) all_namespaces: bool,
    pub(crate) history: bool,
}

impl ListOptions {
    /// Only jobs whose labels match, as `kubectl -l` reads it.
    pub fn selector(mut self, selector: impl Into<String>) -> Self {
        self.selector = selector.into();
        self
    }

    /// Only jobs in this state. Each call adds one.
    pub fn state(mut self, state: State) -> Self {
        self.states.push(state);
        self
    }

    /// Looks in every namespace.
    pub fn all_namespaces(mut self, all: bool) -> Self {
        self.all_namespaces = all;
        self
    }

    /// Adds the jobs that only the store still has.
    pub fn history(mut self, history: bool) -> Self {
        self.history = history;
        self
    }
}
