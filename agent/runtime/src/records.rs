//! What the agent keeps in a workspace's `.jern`: traces and conversations.

use std::fs::File;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::folder::{Folder, PRIVATE, SHARED};

pub(crate) const FOLDER: &str = ".jern";
const SESSIONS: &str = "sessions";
const IGNORED: &str = "/.gitignore\n/memory.json\n/sessions/\n/trace-*.jsonl\n";
const SCHEMA_VERSION: u64 = 1;
const MAX_SESSION_BYTES: usize = 64 << 20;
const MAX_RUNS_IN_A_SECOND: u32 = 1000;

pub struct Records {
    root: PathBuf,
}

/// A chat that can be resumed.
#[derive(Debug, Default, Deserialize)]
pub struct Conversation {
    #[serde(skip)]
    pub id: String,
    /// Oldest first.
    pub messages: Vec<Value>,
}

impl Records {
    pub fn of(root: &Path) -> Self {
        Self { root: root.into() }
    }

    /// The time in UTC, to the second.
    pub fn run_id() -> String {
        jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S").to_string()
    }

    /// A new run's id, and its trace's name and file.
    pub fn new_trace(&self) -> Result<(String, String, File)> {
        let (folder, time) = (self.make()?, Self::run_id());
        for count in 1..=MAX_RUNS_IN_A_SECOND {
            let id = if count == 1 { time.clone() } else { format!("{time}-{count}") };
            let name = format!("trace-{id}.jsonl");
            if let Some(file) = folder.create(&name, PRIVATE)? {
                return Ok((id, folder.name_of(&name), file));
            }
        }
        Err(Error::Failed(format!("cannot name a trace: {FOLDER} has too many of {time}")))
    }

    /// The name and file of the trace that was written last.
    pub fn newest_trace(&self) -> Result<(String, File)> {
        let is_trace = |name: &str| name.starts_with("trace-") && name.ends_with(".jsonl");
        if let Some(folder) = Folder::root(&self.root)?.child(FOLDER)?
            && let Some(name) = folder.newest(is_trace)?
            && let Some(file) = folder.file(&name)?
        {
            return Ok((folder.name_of(&name), file));
        }
        Err(Error::Invalid(format!("{FOLDER} has no trace; `runnerd agent run` writes one")))
    }

    /// An empty conversation is not saved, so that it does not become the one to resume.
    pub fn save(&self, Conversation { id, messages }: &Conversation) -> Result<()> {
        if messages.is_empty() {
            return Ok(());
        }
        let session = json!({
            "schema_version": SCHEMA_VERSION,
            "id": id,
            "updated": jiff::Timestamp::now(),
            "messages": messages,
        });
        let text = evidence::terminal_json(&format!("{session}\n"));
        self.make()?.make_child(SESSIONS)?.replace(&format!("{id}.json"), text.as_bytes(), PRIVATE)
    }

    /// Without an id, the conversation that was saved last.
    pub fn resume(&self, id: Option<&str>) -> Result<Conversation> {
        let missing = || {
            let which = id.map_or_else(String::new, |id| format!(" {id:?}"));
            Error::Invalid(format!("{FOLDER}/{SESSIONS} has no session{which} to resume"))
        };
        let folder = Folder::root(&self.root)?.descend(&format!("{FOLDER}/{SESSIONS}"))?;
        let folder = folder.ok_or_else(missing)?;
        let file = match id {
            Some(id) => (!id.contains('/')).then(|| format!("{id}.json")),
            None => folder.newest(|name| name.ends_with(".json"))?,
        };
        let file = file.ok_or_else(missing)?;
        let bytes = folder.read(&file, MAX_SESSION_BYTES)?.ok_or_else(missing)?;
        let wrong = |why: String| Error::Invalid(format!("{}: {why}", folder.name_of(&file)));
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let session: Value = serde_json::from_slice(bytes).map_err(|it| wrong(it.to_string()))?;
        if session["schema_version"].as_u64().is_some_and(|version| version > SCHEMA_VERSION) {
            return Err(wrong("a newer runnerd wrote it; upgrade to resume it".into()));
        }
        let read: Conversation =
            serde_json::from_value(session).map_err(|it| wrong(it.to_string()))?;
        Ok(Conversation { id: file.strip_suffix(".json").unwrap_or(&file).into(), ..read })
    }

    /// Git is told to ignore the records, since they quote every file that the agent read.
    fn make(&self) -> Result<Folder> {
        let folder = Folder::root(&self.root)?.make_child(FOLDER)?;
        folder.write_new(".gitignore", IGNORED.as_bytes(), SHARED)?;
        Ok(folder)
    }
}
