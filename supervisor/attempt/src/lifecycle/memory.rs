//! The repository's memory, on its way into an attempt and out of it.

use std::fs::File;
use std::os::fd::AsFd;

use evidence::{Event, MemoryAction};
use git::{FileRead, MEMORY_PATH, Planted};
use store::Memory;

use super::Attempt;
use super::agent::AgentResult;
use super::plan::Plan;
use crate::error::{Result, failed, invalid};

impl Attempt<'_> {
    /// Puts the memory into the agent's empty upper directory, if the policy allows it.
    pub(super) fn restore_memory(&self, plan: &Plan, upper: &File) -> Result<Option<Memory>> {
        if !plan.pinned.policy.memory() {
            return Ok(None);
        }
        let memory = match &self.job.replay {
            Some(replay) => {
                Memory::parse(replay.started.memory.as_deref().unwrap_or("{}").as_bytes(), |_| {
                    false
                })?
            }
            None => {
                self.runner.store()?.memories().get(&plan.pinned.source.origin().id()).map_err(
                    |cause| {
                        failed(format!(
                            "{cause}. If it is lost, start afresh with `runnerd memory delete`"
                        ))
                    },
                )?
            }
        };
        let why = match plan.checkout.plant_memory(upper.as_fd(), memory.to_json().as_bytes())? {
            Planted::Yes if memory.entries().is_empty() => return Ok(Some(memory)),
            Planted::Yes => {
                return self.note_memory(MemoryAction::Restored, None).map(|()| Some(memory));
            }
            Planted::Tracked => "the repository tracks that file",
            Planted::NoFolder => ".jern is not a folder",
        };
        self.journal
            .notice(format!("No memory was restored to {MEMORY_PATH}: {why}."))
            .map(|()| None)
    }

    /// Whatever is wrong with the agent's version, the stored one stays and the attempt goes on.
    pub(super) fn store_memory(&self, plan: &Plan, result: &AgentResult) -> Result<()> {
        let Some(given) = result.memory.as_ref().filter(|_| self.job.replay.is_none()) else {
            return Ok(());
        };
        let store = || -> Result<bool> {
            let limit = Memory::MAX_BYTES as u64;
            let bytes = match git::read_file(result.workspace.merged(), MEMORY_PATH, limit)? {
                FileRead::Bytes(bytes) => bytes,
                FileRead::Absent => return Err(invalid("the file was deleted")),
                FileRead::NotRegular => {
                    return Err(invalid("it is not a regular file, or a link leads to it"));
                }
                FileRead::TooLarge { size } => {
                    return Err(invalid(format!("it has {size} bytes; the limit is {limit}")));
                }
            };
            let credentials = self.journal.credentials();
            let memory = Memory::parse(&bytes, |bytes| credentials.find(bytes).is_some())?;
            let repo = plan.pinned.source.repo();
            Ok(self
                .runner
                .store()?
                .memories()
                .write(&repo, given, &memory, &self.job.id)?
                .is_some())
        };
        match store() {
            Ok(false) => Ok(()),
            Ok(true) => self.note_memory(MemoryAction::Updated, None),
            Err(why) => self.note_memory(MemoryAction::NotStored, Some(why.to_string())),
        }
    }

    fn note_memory(&self, action: MemoryAction, detail: Option<String>) -> Result<()> {
        self.journal.append(Event::Memory { action, detail })
    }
}
