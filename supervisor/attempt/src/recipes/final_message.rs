//! What an agent says of its own work: the final message and the trace. Both are only ever text.

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;

use evidence::Credentials;
use git::{FileRead, read_file};
use monitor_client::{Found, Place, Want};
use serde::Deserialize;
use serde_json::{Deserializer, Value};

use super::Launch;
use crate::error::{Result, invalid};

const MAX_SOURCE_BYTES: usize = 256 << 10;
const MAX_MESSAGE_CHARS: usize = 10_000;
const MAX_FILE_BYTES: usize = 32 << 20;
const MAX_OBJECTS: usize = 1000;
const MAX_NAMES: u16 = 10_000;

/// Where the final message is.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FinalMessage {
    /// A file in the agent's home. Without one, the output.
    file: Option<String>,
    /// Only what follows the last line that starts with this counts.
    after: Option<String>,
    /// Only so many lines at the end count.
    lines: Option<usize>,
    /// Lines that start with this are left out of the message.
    skip: Option<String>,
    /// A JSON pointer to the text, in the last object that has it. Without one, all the text.
    pointer: Option<String>,
    /// Pointers that must lead to these strings in that object.
    #[serde(default)]
    when: BTreeMap<String, String>,
}

impl FinalMessage {
    pub(super) fn file(&self) -> Option<&str> {
        self.file.as_deref()
    }

    pub(super) fn check(&self) -> Result<()> {
        match self.pointer.iter().chain(self.when.keys()).find(|one| !one.starts_with('/')) {
            Some(wrong) => {
                Err(invalid(format!("write the JSON pointer {wrong:?} with a leading /")))
            }
            None => Ok(()),
        }
    }

    fn find(&self, mut text: &str) -> Option<String> {
        if let Some(mark) = &self.after {
            text = rests(text).find(|rest| rest.starts_with(mark))?.split_once('\n')?.1;
        }
        if let Some(count) = self.lines {
            text = rests(text.trim_end()).take(count).last()?;
        }
        let text = self.pointer.as_ref().map_or(Some(text.into()), |to| self.pick(text, to))?;
        let kept = |line: &&str| self.skip.as_ref().is_none_or(|mark| !line.starts_with(mark));
        Some(text.split_inclusive('\n').filter(kept).collect())
    }

    fn pick(&self, text: &str, pointer: &str) -> Option<String> {
        // An object that opens a line: one of JSON Lines, or an item of an indented document.
        let objects = rests(text).filter(|rest| rest.trim_start_matches(' ').starts_with('{'));
        objects.take(MAX_OBJECTS).find_map(|rest| {
            let json: Value = Deserializer::from_str(rest).into_iter().next()?.ok()?;
            let at = |pointer: &str| json.pointer(pointer)?.as_str();
            let fits = self.when.iter().all(|(pointer, value)| at(pointer) == Some(value));
            at(pointer).filter(|text| fits && !text.trim().is_empty()).map(Into::into)
        })
    }
}

/// The text from the start of each line to its very end, last line first.
fn rests(text: &str) -> impl Iterator<Item = &str> {
    text.rmatch_indices('\n').map(|(at, _)| &text[at + 1..]).chain([text])
}

impl Launch {
    /// How much of the end of the output [`Self::final_message`] needs.
    pub(crate) fn output_wanted(&self) -> usize {
        match &self.recipe.final_message {
            Some(FinalMessage { file: None, .. }) => MAX_SOURCE_BYTES,
            _ => 0,
        }
    }

    /// Credentials are masked before each cut, which could leave a part of one.
    pub(crate) fn final_message(
        &self,
        output: &str,
        home: BorrowedFd<'_>,
        credentials: &Credentials,
    ) -> Option<String> {
        let wanted = self.recipe.final_message.as_ref()?;
        let text = match &wanted.file {
            Some(path) => {
                let file = read(home, path, MAX_FILE_BYTES)?;
                let file = credentials.mask(&file);
                let end = &file[file.len().saturating_sub(MAX_SOURCE_BYTES)..];
                wanted.find(&String::from_utf8_lossy(end))?
            }
            None => wanted.find(output)?,
        };
        let text: String =
            credentials.mask_text(text.trim()).chars().take(MAX_MESSAGE_CHARS).collect();
        Some(text).filter(|text| !text.is_empty())
    }

    /// The trace files, one after the other, as many as fit the limit.
    pub(crate) fn trace(&self, workspace: BorrowedFd<'_>) -> Option<Vec<u8>> {
        let pattern = self.recipe.trace.as_deref()?;
        let (folder, name) = pattern.rsplit_once('/').unwrap_or((".", pattern));
        let (start, end) = name.split_once('*').unwrap_or((name, ""));
        let listed = Place::Workspace(workspace).look(folder.as_bytes(), Want::Names(MAX_NAMES));
        let (Found::Folder { names, .. }, _) = listed.ok()? else { return None };
        let mut names: Vec<_> = names.into_iter().flat_map(String::from_utf8).collect();
        names.retain(|name| name.starts_with(start) && name.ends_with(end));
        names.sort_unstable();
        let mut trace = Vec::new();
        for name in names {
            let path = format!("{folder}/{name}");
            trace.extend(
                read(workspace, path.trim_start_matches("./"), MAX_FILE_BYTES - trace.len())
                    .unwrap_or_default(),
            );
        }
        Some(trace).filter(|trace| !trace.is_empty())
    }
}

fn read(folder: BorrowedFd<'_>, path: &str, limit: usize) -> Option<Vec<u8>> {
    match read_file(folder, path, limit as u64) {
        Ok(FileRead::Bytes(bytes)) => Some(bytes),
        _ => None,
    }
}
