//! Reads an object that is to be copied, with the values and files that only its Secrets have.

use super::Kubernetes;
use super::request::{self, Failure};
use crate::backend::JobName;
use crate::plan::Plan;
use jiff::Timestamp;
use serde_json::{Value, json};
use towline_core::cargo::{self, Cargo, Sent, Table, Waybill};
use towline_core::status::Kind;
use towline_core::tracker::Tracker;
use towline_core::view::JobView;
use towline_core::{manifest, marks, render};

impl Kubernetes {
    pub(super) async fn fetch_object(&self, name: &JobName, plan: &mut Plan) -> Result<Option<Value>, Failure> {
        let (plural, name) = match name {
            JobName::Of(kind, name) => (request::plural(*kind), name),
            JobName::NewestOf(name) => ("cronjobs", name),
        };
        let Some(mut object) = self.api.get::<Value>(request::object(&self.home.namespace, plural, name)).await? else {
            return Ok(None);
        };
        if object["spec"]["concurrencyPolicy"] == "Forbid" && plan.spec.force != Some(true) {
            // The CronJob's own list lags, and lacks the copies.
            object["status"]["active"] = json!([{"name": self.active_run(&object).await?}]);
        }
        let mut references = Vec::new();
        manifest::for_each_variable(&mut object, |variable| {
            references.extend(variable.get("valueFrom").map(|source| source["secretKeyRef"].clone()))
        });
        // Such a Secret goes with its own job. If it cannot be read, the values are asked for.
        for (secret, key) in
            references.iter().filter_map(|reference| reference["name"].as_str().zip(reference["key"].as_str()))
        {
            let is_given = plan.context.secrets.iter().chain(&plan.context.variables).any(|(name, _)| name == key);
            if secret.starts_with(marks::SECRET_PREFIX) && !is_given {
                let found = self
                    .api
                    .get::<Value>(request::object(&self.home.namespace, "secrets", secret))
                    .await
                    .ok()
                    .flatten();
                plan.context.secrets.extend(
                    found
                        .and_then(|found| String::from_utf8(render::secret_value(&found, key)?).ok())
                        .map(|value| (key.to_owned(), value)),
                );
            }
        }
        if let Some(waybill) = Waybill::on(&object) {
            self.fetch_cargo(waybill, &mut plan.context.cargo).await;
        }
        Ok(Some(object))
    }

    async fn active_run(&self, cron_job: &Value) -> Result<Option<String>, Failure> {
        for JobView { meta, .. } in self.runs_of(cron_job).await?.filter(|job| job.conclusion().is_none()) {
            let job = self.home.job(Kind::Job, &meta.namespace, &meta.name, &meta.uid);
            let mut tracker = Tracker::new(job, &Default::default());
            self.look_at(&mut tracker).await?;
            if tracker.into_status(Timestamp::now()).is_some_and(|status| !status.state.is_final()) {
                return Ok(Some(meta.name));
            }
        }
        Ok(None)
    }

    /// Reads what a job's Secret carries, for a copy that was not given it anew.
    async fn fetch_cargo(&self, waybill: Waybill, cargo: &mut Cargo) {
        let Some(name) = waybill.secret.filter(|name| name.starts_with(marks::CARGO_PREFIX)) else { return };
        let Ok(Some(secret)) = self.api.get::<Value>(request::object(&self.home.namespace, "secrets", &name)).await
        else {
            return;
        };
        let read = |key| render::secret_value(&secret, key).map(Into::into);
        let sent = waybill.sent.map(|sent| Sent { inline: read(cargo::FILES_KEY), ..sent });
        let table = waybill.table.map(|table| Table { packed: read(cargo::TASKS_KEY), ..table });
        cargo.sent = cargo.sent.take().or(sent.filter(|sent| sent.inline.is_some()));
        cargo.table = cargo.table.take().or(table.filter(|table| table.packed.is_some() && table.rows > 0));
    }
}
