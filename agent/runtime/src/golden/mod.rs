//! Golden sessions: `.jern/golden/SLUG.jsonl` is a trace, and `SLUG.json` says what must hold of it.

mod assertions;

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use self::assertions::Assertions;
use crate::document::{Document, Object};
use crate::error::{Error, Result};
use crate::folder::{Folder, SHARED};
use crate::receipt::Receipt;
use crate::replay::Recorded;

pub const FOLDER: &str = ".jern/golden";
const SCHEMA_VERSION: u64 = 1;
const MAX_SLUG_BYTES: usize = 60;

pub struct Goldens {
    root: PathBuf,
}

pub struct Golden {
    pub recorded: Recorded,
    /// One sentence for each assertion that the recording breaks.
    pub broken: Vec<String>,
    pub assertions: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sidecar {
    assert: Assertions,
}

impl Goldens {
    pub fn of(root: &Path) -> Self {
        Self { root: root.into() }
    }

    /// The name that was given, or else one made of the task's first words.
    pub fn slug(given: Option<&str>, task: &str) -> Result<String> {
        let words = task.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty());
        let mut made = words.take(6).collect::<Vec<_>>().join("-").to_lowercase();
        made.truncate(made.floor_char_boundary(MAX_SLUG_BYTES));
        let slug = given.map_or(made, Into::into);
        let is_plain = slug.chars().all(|it| it.is_alphanumeric() || "-_.".contains(it));
        if is_plain && slug.starts_with(char::is_alphanumeric) && slug.len() <= MAX_SLUG_BYTES {
            return Ok(slug);
        }
        Err(Error::Invalid(format!(
            "{slug:?} cannot name a session; give --slug up to {MAX_SLUG_BYTES} letters, digits \
             and dashes"
        )))
    }

    /// A sidecar counts too, so that a session whose trace is lost does not go unnoticed.
    pub fn slugs(&self) -> Result<Vec<String>> {
        let names = self.folder()?.map(|folder| folder.names()).transpose()?.unwrap_or_default();
        let slug = |name: &String| {
            name.strip_suffix(".jsonl").or(name.strip_suffix(".json")).map(str::to_owned)
        };
        let slugs: std::collections::BTreeSet<_> = names.iter().filter_map(slug).collect();
        Ok(slugs.into_iter().collect())
    }

    pub fn open(&self, slug: &str) -> Result<Golden> {
        let name = format!("{FOLDER}/{slug}.jsonl");
        let bytes = Folder::root(&self.root)?.read_below(&name, Recorded::MAX_BYTES)?;
        let missing = || Error::Invalid(format!("{name} is missing; record the session again"));
        let recorded = Recorded::parse(&name, bytes.ok_or_else(missing)?)?;
        let assert = self.sidecar(slug)?.1.assert;
        Ok(Golden {
            broken: assert.broken_by(&recorded.receipt),
            assertions: assert.len(),
            recorded,
        })
    }

    /// Fails if [`Self::keep`] would, before a model is paid for the run.
    pub fn check_sidecar(&self, slug: &str) -> Result<()> {
        self.sidecar(slug).map(drop)
    }

    /// Copies a trace, which is named from the root. The sidecar keeps its assertions.
    pub fn keep(&self, slug: &str, task: &str, trace: &str) -> Result<()> {
        let bytes = Folder::root(&self.root)?.read_below(trace, Recorded::MAX_BYTES)?;
        let bytes = bytes.ok_or_else(|| Error::Failed(format!("{trace} has been removed")))?;
        let (mut sidecar, _) = self.sidecar(slug)?;
        let path = format!("{FOLDER}/{slug}.jsonl");
        let (folder, name) = Folder::root(&self.root)?.make_way(&path)?;
        folder.replace(name, &bytes, SHARED)?;
        if sidecar.get("task").is_some_and(|known| known == task) {
            return Ok(());
        }
        sidecar.insert("schema_version".into(), SCHEMA_VERSION.into());
        sidecar.insert("task".into(), task.into());
        sidecar.entry("assert").or_insert(Object::new().into());
        let text = evidence::terminal_json(&format!("{:#}\n", Value::from(sidecar)));
        folder.replace(&format!("{slug}.json"), text.as_bytes(), SHARED)
    }

    fn folder(&self) -> Result<Option<Folder>> {
        Folder::root(&self.root)?.descend(FOLDER)
    }

    fn sidecar(&self, slug: &str) -> Result<(Object, Sidecar)> {
        let read = self.folder()?.map(|folder| Document::within(&folder, &format!("{slug}.json")));
        let Some(document) = read.transpose()?.flatten() else { return Ok(Default::default()) };
        if document.object.get("schema_version").and_then(Value::as_u64) > Some(SCHEMA_VERSION) {
            let problem = "a newer runnerd wrote it; upgrade runnerd";
            return Err(document.mistake(&["schema_version"], problem));
        }
        // Text is a note. Anything else may be an assertion that is misplaced or misspelt.
        let is_known =
            |key: &str| ["assert", "schema_version"].contains(&key) || key.starts_with("//");
        if let Some((key, _)) =
            document.object.iter().find(|(key, it)| !is_known(key) && !it.is_string())
        {
            let problem = format!("unknown key {key:?}; assertions go inside \"assert\"");
            return Err(document.mistake(&[key], problem));
        }
        let sidecar = document.typed()?;
        Ok((document.object, sidecar))
    }
}

impl Golden {
    pub fn task(&self) -> &str {
        self.receipt().task.as_deref().unwrap_or_default()
    }

    pub fn model_calls(&self) -> u64 {
        self.receipt().llm_calls
    }

    fn receipt(&self) -> &Receipt {
        &self.recorded.receipt
    }
}
