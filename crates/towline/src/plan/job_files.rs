//! Reads what travels with a job: the file of `--each`, and the files of `--send`.

use super::{NO_FILE, Plan};
use crate::error::{Error, Result};
use crate::files;
use crate::notices::Notices;
use crate::ports::Listener;
use crate::store::Store;
use crate::task::blocking;
use crate::transfer::{self, FetchTarget, FileList, TransferPlan};
use std::sync::Arc;
use towline_core::InputError;
use towline_core::job_files::{LARGEST_INLINE, TaskTable, Tasks};
use towline_core::syntax::items::Items;
use towline_core::syntax::paths::{self, Fetch, JobPath};

const LARGEST_TABLE: u64 = 16 << 20;

pub(super) fn read_items(path: &str, given: Option<Arc<Items>>) -> Result<Items, InputError> {
    let text = match path {
        NO_FILE => {
            let missing = || InputError::new("the job's tasks were in no file, so they are needed again");
            return Arc::unwrap_or_clone(given.ok_or_else(missing)?).checked();
        }
        "-" => files::read_from(std::io::stdin().lock(), LARGEST_TABLE).map_err(|error| error.within("stdin"))?,
        _ => files::read_text(path.as_ref(), LARGEST_TABLE)?,
    };
    Items::parse(&text, path).map_err(|error| error.within(path))
}

fn absolute(path: &str) -> String {
    std::path::absolute(path).unwrap_or_default().to_string_lossy().into_owned()
}

impl Plan {
    /// Reads whatever of it has not been read. The files are packed in the `store`, if there is one.
    pub async fn load_job_files(&mut self, store: Option<&Arc<Store>>, notices: &Notices) -> Result<()> {
        if let Some(path) = self.spec.each.clone().filter(|_| self.items.is_none()) {
            let given = self.call.items.take();
            let read = blocking(move || read_items(&path, given).map(|items| (TaskTable::of(&items), items))).await;
            let (table, items) = read.map_err(|error| error.within("--each"))?;
            self.context.files.table = Some(table);
            self.items = Some(items.into());
        }
        if self.is_warm() && !self.call.is_for_service {
            return self.list_files(notices).await;
        }
        if self.spec.send.is_empty() || self.input_archive.is_some() {
            return Ok(());
        }
        let store = store.cloned();
        let scratch_for = move |bytes| store.map_or_else(std::env::temp_dir, |store| store.scratch_for(bytes));
        let sends = self.spec.send.clone();
        let notices = notices.clone();
        let for_a_secret = self.call.leaves_job_unattended() && !self.call.local;
        let packed = blocking(move || transfer::pack(&sends, scratch_for, for_a_secret, &notices)).await;
        let (mut sent, input_archive) = packed.map_err(|error| error.within("--send"))?;
        let table: usize = self.context.files.inline().map(|(_, bytes)| bytes.len()).sum();
        if input_archive.size + table as u64 <= LARGEST_INLINE {
            sent.inline = input_archive.read(0, input_archive.size).ok().map(Into::into);
        }
        self.context.files.sent = Some(sent);
        self.input_archive = Some(input_archive);
        Ok(())
    }

    async fn list_files(&mut self, notices: &Notices) -> Result<()> {
        // A copy turns out to be warm only after its files were packed.
        self.context.files.sent = None;
        self.input_archive = None;
        if !self.spec.send.is_empty() && self.file_list.is_none() {
            let (sends, notices) = (self.spec.send.clone(), notices.clone());
            let listed = blocking(move || FileList::read(&sends, &notices)).await;
            self.file_list = Some(Arc::new(listed.map_err(|error| error.within("--send"))?));
        }
        Ok(())
    }

    /// Where each `--send` goes.
    pub fn sent_paths(&self) -> &[JobPath] {
        let packed = self.context.files.sent.as_ref().map(|sent| &sent.paths);
        packed.or(self.file_list.as_ref().map(|list| &list.paths)).map_or(&[], Vec::as_slice)
    }

    /// Its `--send` options, written so that they mean the same from any folder.
    pub fn portable_sends(&self) -> Vec<String> {
        let route = |(text, place): (&String, &JobPath)| {
            let source = paths::split(text).map_or(text.as_str(), |(source, _)| source);
            format!("{}:{}", absolute(source), if place.text.is_empty() { "." } else { &place.text })
        };
        self.spec.send.iter().zip(self.sent_paths()).map(route).collect()
    }

    /// The same for its `--each`.
    pub fn portable_each(&self) -> Option<String> {
        let path = self.spec.each.as_deref()?;
        Some(if matches!(path, "-" | NO_FILE) { NO_FILE.to_owned() } else { absolute(path) })
    }

    /// Opens the ports of `--port`, so that one in use is found before the job starts.
    pub async fn listen(&self) -> Result<Vec<Arc<Listener>>> {
        let mut listeners = Vec::new();
        // A local job listens on this machine itself.
        for port in self.options.port.iter().filter(|port| !self.call.local || port.local != port.remote) {
            listeners.push(Arc::new(Listener::bind(*port).await?));
        }
        Ok(listeners)
    }

    /// The tasks that the options ask for.
    pub fn tasks(&self) -> Result<Option<Tasks>> {
        Ok(Tasks::of(&self.options, self.context.files.table.as_ref().map(|table| table.rows))?)
    }

    /// Whether outputs may replace files. Those of tasks that are run again replace what their failures left.
    pub fn overwrites_outputs(&self) -> bool {
        self.options.force == Some(true) || self.options.failed == Some(true)
    }

    /// Where these outputs of its job go.
    pub fn fetch_target(&self, fetches: Vec<Fetch>, sync: Option<u64>) -> Option<FetchTarget> {
        let target = FetchTarget::new(fetches, ".".as_ref(), self.overwrites_outputs())?;
        Some(target.synced_every(sync).in_project(self.project_outputs.clone()))
    }

    /// Gives it the tasks of a packed table, unless it has been given others.
    pub fn inherit_table(&mut self, packed: &[u8]) {
        if self.items.is_none() {
            let items = TaskTable::unpack(packed);
            self.context.files.table = Some(TaskTable::of(&items));
            self.items = Some(items.into());
        }
    }

    /// What the submitter must stay for. Fails if it is not going to, or if the outputs have no room.
    pub fn transfers(&self) -> Result<Option<TransferPlan>> {
        let input_archive = self.input_archive.clone().filter(|_| self.context.files.is_streamed() && !self.call.local);
        let fetch_target = self.fetch_target(self.options.fetch.clone(), self.options.sync);
        let own_tasks = self.documents.iter().flatten().map(|document| &document.object["spec"]);
        let own_tasks =
            own_tasks.filter(|job| job["completionMode"] == "Indexed").find_map(|job| job["completions"].as_u64());
        let indexes = self
            .tasks()?
            .map(|tasks| tasks.indexes)
            .or(own_tasks.map(|count| (0..count.min(1 << 20) as u32).collect()));
        if self.call.is_detached && self.call.is_for_service {
            return Ok(None);
        }
        if self.call.is_detached {
            if input_archive.is_some() {
                return Err(transfer::too_large_for_a_secret().within("--send").into());
            }
            if fetch_target.is_some() && indexes.is_some() {
                let message = "--fetch on an array needs a client that stays, or each task would hold its pod until --hold ran out";
                return Err(Error::invalid(message).with_hint(super::call::USE_RUN));
            }
            return Ok(None);
        }
        if let Some(target) = &fetch_target {
            target.check(indexes.as_deref()).map_err(|error| error.within("--fetch"))?;
            target.claim_project_places(self.options.force == Some(true));
        }
        // Whoever deals the tasks fetches their outputs. A service hands them on.
        let fetch_target = fetch_target.filter(|_| !self.keeps_pods() || self.call.is_for_service);
        let has_any = input_archive.is_some() || fetch_target.is_some();
        Ok(has_any.then_some(TransferPlan { input_archive, fetch_target }))
    }
}
