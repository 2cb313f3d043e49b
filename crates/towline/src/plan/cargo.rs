//! Reads what travels with a job: the file of `--each`, and the files of `--send`.

use super::Plan;
use crate::error::{Error, ErrorKind, Result};
use crate::files;
use crate::notices::Notices;
use crate::transfer::{self, Errands, Landing};
use std::path::{Path, PathBuf};
use towline_core::cargo::{self, LARGEST_INLINE, Table, Tasks};
use towline_core::syntax::items::Items;

const LARGEST_TABLE: u64 = 16 << 20;

fn read_items(path: &str) -> Result<Items, towline_core::InputError> {
    let text = match path {
        "-" => files::read_from(std::io::stdin().lock(), LARGEST_TABLE).map_err(|error| error.within("stdin"))?,
        _ => files::read_text(path.as_ref(), LARGEST_TABLE)?,
    };
    Items::parse(&text, path).map_err(|error| error.within(path))
}

impl Plan {
    /// Reads whatever of it has not been read. Large files are packed in `scratch`.
    pub async fn load_cargo(&mut self, scratch: Option<&Path>, notices: &Notices) -> Result<()> {
        if let Some(path) = self.spec.each.as_deref().filter(|_| self.items.is_none()) {
            let items = read_items(path).map_err(|error| error.within("--each"))?;
            self.context.cargo.table = Some(Table::of(&items));
            self.items = Some(items.into());
        }
        if self.spec.send.is_empty() || self.parcel.is_some() {
            return Ok(());
        }
        // The system's own temporary folder may be in memory.
        let scratch = scratch.map_or_else(std::env::temp_dir, PathBuf::from);
        let (sends, notices) = (self.spec.send.clone(), notices.clone());
        let for_a_secret = self.extras.is_detached && !self.extras.local;
        let packed =
            tokio::task::spawn_blocking(move || transfer::pack(&sends, &scratch, for_a_secret, &notices)).await;
        let packed = packed.map_err(|error| Error::new(ErrorKind::Store, error.to_string()))?;
        let (mut sent, parcel) = packed.map_err(|error| error.within("--send"))?;
        let table: usize = self.context.cargo.inline().map(|(_, bytes)| bytes.len()).sum();
        if parcel.size + table as u64 <= LARGEST_INLINE {
            sent.inline = parcel.read(0, parcel.size).ok().map(Into::into);
        }
        (self.context.cargo.sent, self.parcel) = (Some(sent), Some(parcel));
        Ok(())
    }

    /// The tasks that the options ask for.
    pub fn tasks(&self) -> Result<Option<Tasks>> {
        Ok(Tasks::of(&self.spec, self.context.cargo.table.as_ref().map(|table| table.rows))?)
    }

    /// What the submitter must stay for. Fails if it is not going to, or if the outputs have no room.
    pub fn errands(&self, is_local: bool) -> Result<Option<Errands>> {
        let parcel = self.parcel.clone().filter(|_| self.context.cargo.is_streamed() && !is_local);
        let landing = Landing::new(cargo::fetches(&self.spec)?, ".".as_ref(), self.spec.force == Some(true));
        let own_tasks = self.documents.iter().flatten().map(|document| &document.object["spec"]);
        let own_tasks =
            own_tasks.filter(|job| job["completionMode"] == "Indexed").find_map(|job| job["completions"].as_u64());
        let indexes = self
            .tasks()?
            .map(|tasks| tasks.indexes)
            .or(own_tasks.map(|count| (0..count.min(1 << 20) as u32).collect()));
        match (self.extras.is_detached, &parcel, &landing) {
            (true, Some(_), _) => Err(transfer::too_large_for_a_secret().within("--send").into()),
            (true, _, Some(_)) if indexes.is_some() => Err(Error::invalid(
                "--fetch on an array needs a client that stays, or each task would hold its pod until --hold ran out",
            )
            .with_hint("use `towline run`")),
            (true, ..) | (false, None, None) => Ok(None),
            (false, ..) => {
                let checked = landing.iter().try_for_each(|landing| landing.check(indexes.as_deref()));
                checked.map_err(|error| error.within("--fetch"))?;
                Ok(Some(Errands { parcel, landing }))
            }
        }
    }
}
