//! The folder through which the runner and the agent talk inside an attempt.

use std::fs::File;
use std::path::Path;

use agent_tools::Baseline;
use policy::RepoPath;
use serde::Deserialize;
use serde_json::Value;

use crate::document::Document;
use crate::error::{Error, Result};
use crate::folder::{Folder, SHARED};

const TRACE: &str = "trace.jsonl";

/// The runner leaves the policy there, and collects the trace, the account and the final message.
pub struct AttemptFolder(Folder);

/// What the gate will count the change from.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Checkout {
    commit: Option<String>,
    starting_change: Vec<String>,
    left_out: Vec<String>,
}

impl AttemptFolder {
    pub fn open(path: &Path) -> Result<Self> {
        Folder::open(path).map(Self)
    }

    /// The new trace's name, and the file.
    pub fn new_trace(&self) -> Result<(String, File)> {
        self.0.replace(TRACE, b"", SHARED)?;
        let name = self.0.name_of(TRACE);
        let file = File::options().append(true).open(&name);
        Ok((name, file.map_err(Error::cannot("open the trace"))?))
    }

    pub fn write_final_message(&self, text: &str) -> Result<()> {
        self.0.replace("final-message.txt", text.as_bytes(), SHARED)
    }

    pub(crate) fn write_account(&self, account: &Value) -> Result<()> {
        self.0.replace_quickly("account.json", format!("{account}\n").as_bytes())
    }

    /// The start of the change, and the patterns of what is no part of it.
    pub(crate) fn checkout(&self) -> Result<(Baseline, Vec<String>)> {
        let document = Document::within(&self.0, "checkout.json")?;
        let checkout: Checkout = document.map(|it| it.typed()).transpose()?.unwrap_or_default();
        let baseline = Baseline::Pinned {
            commit: checkout.commit.unwrap_or_else(|| "HEAD".into()),
            starting_change: Some(
                checkout.starting_change.into_iter().map(RepoPath::new).collect(),
            ),
        };
        Ok((baseline, checkout.left_out))
    }
}
