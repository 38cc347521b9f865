//! What an agent says of its own work: the final message and the trace. Both are only ever text.

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;

use rustix::fs::{Dir, Mode, OFlags, ResolveFlags, openat2};
use serde::Deserialize;
use serde_json::Value;
use workspace::{FileRead, read_file};

use super::Launch;

const MAX_SOURCE_BYTES: usize = 256 << 10;
const MAX_MESSAGE_CHARS: usize = 10_000;
const MAX_TRACE_BYTES: usize = 32 << 20;
const MAX_NAMES: usize = 10_000;

/// Where the final message is.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FinalMessage {
    /// A file in the agent's home. Without one, the output.
    file: Option<String>,
    /// A JSON pointer to the text, in the last line of JSON that has it. Without one, all the text.
    pointer: Option<String>,
    /// Pointers that must lead to these strings in that line.
    #[serde(default)]
    when: BTreeMap<String, String>,
}

impl Launch {
    /// How much of the end of the output [`Self::final_message`] needs.
    pub(crate) fn output_wanted(&self) -> usize {
        match &self.recipe.final_message {
            Some(FinalMessage { file: None, .. }) => MAX_SOURCE_BYTES,
            _ => 0,
        }
    }

    pub(crate) fn final_message(&self, output: &str, home: BorrowedFd<'_>) -> Option<String> {
        let wanted = self.recipe.final_message.as_ref()?;
        let text = match &wanted.file {
            Some(path) => {
                String::from_utf8_lossy(&read(home, path, MAX_SOURCE_BYTES)?).into_owned()
            }
            None => output.to_owned(),
        };
        let pick = |line: &str| {
            let json: Value = serde_json::from_str(line).ok()?;
            let at = |pointer: &str| json.pointer(pointer)?.as_str();
            let fits = wanted.when.iter().all(|(pointer, value)| at(pointer) == Some(value));
            at(wanted.pointer.as_ref()?).filter(|_| fits).map(str::to_owned)
        };
        let text = if wanted.pointer.is_some() { text.lines().rev().find_map(pick)? } else { text };
        Some(text.trim().chars().take(MAX_MESSAGE_CHARS).collect::<String>())
            .filter(|text| !text.is_empty())
    }

    /// The trace files, one after the other, as many as fit the limit.
    pub(crate) fn trace(&self, workspace: BorrowedFd<'_>) -> Option<Vec<u8>> {
        let pattern = self.recipe.trace.as_deref()?;
        let (folder, name) = pattern.rsplit_once('/').unwrap_or((".", pattern));
        let (start, end) = name.split_once('*').unwrap_or((name, ""));
        let how = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        let listed =
            openat2(workspace, folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty(), how)
                .ok()?;
        let names = Dir::new(listed).ok()?.take(MAX_NAMES).flatten();
        let mut names: Vec<_> =
            names.flat_map(|entry| entry.file_name().to_str().map(str::to_owned)).collect();
        names.retain(|name| name.starts_with(start) && name.ends_with(end));
        names.sort_unstable();
        let mut trace = Vec::new();
        for name in names {
            let path = format!("{folder}/{name}");
            trace.extend(
                read(workspace, path.trim_start_matches("./"), MAX_TRACE_BYTES - trace.len())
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
