//! Applies one supporting object, with the result that `kubectl apply` would have.

use crate::kubernetes::http::request::segment;
use crate::kubernetes::http::{Api, Failure, Request};
use serde::de::IgnoredAny;
use serde_json::Value;
use towline_core::manifest::ownership;
use towline_core::object::meta;

/// How often another writer may get between reading an object and changing it.
const MOST_CONFLICTS: usize = 5;

/// The object as the server has it, and the server's warnings.
pub type Applied = (Value, Vec<String>);

/// One object on its way to its collection.
pub struct Apply<'a> {
    pub api: &'a Api,
    pub collection: String,
    pub object: Value,
    pub is_dry_run: bool,
}

impl Apply<'_> {
    pub async fn run(&self) -> Result<Applied, Failure> {
        if meta(&self.object, "name").is_empty() {
            // Creating an object with a generated name is not safe to repeat.
            return if self.is_dry_run {
                self.send(self.creation()).await
            } else {
                self.api.try_once(&self.creation()).await
            };
        }
        let mut conflicts = 0;
        loop {
            match self.apply().await {
                Err(failure) if failure.code() == Some(409) && conflicts < MOST_CONFLICTS => conflicts += 1,
                result => return result,
            }
        }
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection, segment(meta(&self.object, "name")))
    }

    fn creation(&self) -> Request {
        Request::create(self.collection.clone(), &self.object)
    }

    async fn send(&self, request: Request) -> Result<Applied, Failure> {
        self.api.call_with_warnings(&if self.is_dry_run { request.dry_run() } else { request }).await
    }

    async fn apply(&self) -> Result<Applied, Failure> {
        let request = Request::apply(self.path(), &self.object);
        let (current, takeover) = match self.send(request.clone()).await {
            Ok(applied) => match ownership::takeover_patch(&applied.0) {
                Some(takeover) => (applied, takeover),
                None => return Ok(applied),
            },
            Err(failure) if failure.to_string().contains("duplicate entries for key") => {
                let (object, mut warnings) = self.create_or_update().await?;
                // The server warns of only some repeated keys, and its refusal named them all.
                warnings.retain(|warning| !warning.contains(": duplicate ") && !warning.contains(": hides previous "));
                warnings.push(failure.to_string().trim_start_matches("errors:").trim().to_owned());
                return Ok((object, warnings));
            }
            Err(failure) if failure.is_invalid() => match self.takeover_that_helps().await {
                Some(takeover) => ((self.object.clone(), Vec::new()), takeover),
                None => return Err(failure),
            },
            Err(failure) => return Err(failure),
        };
        if self.is_dry_run {
            return Ok(current);
        }
        self.send(Request::merge(self.path(), &takeover)).await?;
        let (object, later_warnings) = self.send(request).await?;
        let (_, mut warnings) = current;
        for warning in later_warnings {
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        Ok((object, warnings))
    }

    /// A valid manifest can clash with a field that kubectl left, as a variable's new `valueFrom` does with its old
    /// `value`. Where that cannot be shown, the server's first refusal stands.
    async fn takeover_that_helps(&self) -> Option<Value> {
        let live = self.api.get::<Value>(self.path()).await.ok()??;
        let takeover = ownership::takeover_patch(&live)?;
        // The name is checked last, so a conflict means that all else is valid.
        let alone = self.api.call::<IgnoredAny>(&self.creation().dry_run()).await;
        alone.is_err_and(|failure| failure.code() == Some(409)).then_some(takeover)
    }

    /// Only server-side apply refuses a list that repeats a key, such as a variable's name. The list is sent as it
    /// is, since a later value may be made of an earlier one.
    async fn create_or_update(&self) -> Result<Applied, Failure> {
        let Some(live) = self.api.get::<Value>(self.path()).await? else { return self.send(self.creation()).await };
        let patch = ownership::update_patch(&live, &self.object);
        self.send(Request::merge(self.path(), &patch).with("fieldValidation", "Strict")).await
    }
}
