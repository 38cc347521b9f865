//! Which of a repository's grants the user has agreed to, by their digests.

use std::path::Path;

use serde_json::Value;

use super::Places;
use crate::document::{Document, Object};
use crate::error::{Error, Result};
use crate::folder::{Folder, PRIVATE};
use crate::world::{Answer, Output, Question, User};

const STORE: &str = "trusted.json";
const SCHEMA_VERSION: u64 = 1;

/// A part of a file that loosens the rules or names a command.
#[derive(Clone, Debug)]
pub struct Grant {
    pub file: String,
    /// `grants`, `commands` or `rules`.
    pub part: &'static str,
    /// SHA-256, in hex.
    pub digest: String,
    /// What the person is shown.
    pub text: String,
    pub is_trusted: bool,
    /// Its key in the store.
    pub(super) identity: String,
}

pub(super) struct Trust<'a> {
    known: Object,
    places: &'a Places,
    pub(super) seen: Vec<Grant>,
}

impl<'a> Trust<'a> {
    pub(super) fn open(places: &'a Places) -> Result<Self> {
        let known = places.user.as_deref().map(read).transpose()?.unwrap_or_default();
        Ok(Self { known, places, seen: Vec::new() })
    }

    pub(super) fn is_pinned(&self, digest: &str) -> bool {
        self.places.trusts_all || self.places.pins.iter().any(|pin| pin == digest)
    }

    /// Settles the grants of one file with one question, and returns the parts that are trusted.
    pub(super) fn settle(
        &mut self,
        mut grants: Vec<Grant>,
        user: &mut dyn User,
    ) -> Result<Vec<&'static str>> {
        for grant in &mut grants {
            let is_known = self.known.get(&grant.identity).is_some_and(|it| *it == grant.digest);
            grant.is_trusted |= is_known || self.is_pinned(&grant.digest);
        }
        let mut open: Vec<_> = grants.iter_mut().filter(|grant| !grant.is_trusted).collect();
        if let Some(first) = open.first() {
            let subject = format!("{} is new or has changed, and asks for this:", first.file);
            let texts: Vec<_> = open.iter().map(|grant| grant.text.trim_end()).collect();
            let detail = &texts.join("\n");
            match user.ask(&Question {
                subject: &subject,
                detail,
                prompt: "Trust it?",
                always: None,
            }) {
                Answer::Yes => {
                    open.iter_mut().for_each(|grant| grant.is_trusted = true);
                    self.remember(&open)?;
                }
                _ => open.iter().for_each(|grant| user.show(Output::Notice(&grant.dropped()))),
            }
        }
        let trusted = grants.iter().filter(|it| it.is_trusted).map(|it| it.part).collect();
        self.seen.extend(grants);
        Ok(trusted)
    }

    fn remember(&self, grants: &[&mut Grant]) -> Result<()> {
        let Some(path) = &self.places.user else { return Ok(()) };
        std::fs::create_dir_all(path).map_err(Error::cannot(format!("make {}", path.display())))?;
        let folder = Folder::open(path)?;
        folder.lock()?;
        let mut store = read(path)?;
        store.insert("schema_version".into(), SCHEMA_VERSION.into());
        store.extend(grants.iter().map(|it| (it.identity.clone(), it.digest.clone().into())));
        folder.replace(STORE, format!("{:#}\n", Value::from(store)).as_bytes(), PRIVATE)
    }
}

impl Grant {
    fn dropped(&self) -> String {
        let Self { file, part, digest, .. } = self;
        format!(
            "the {part} of {file} are not trusted, and are left out; to trust them, answer yes on \
             a terminal or pass --policy-trust {digest}"
        )
    }
}

fn read(folder: &Path) -> Result<Object> {
    let Some(store) = Document::at(&folder.join(STORE))? else { return Ok(Object::new()) };
    match store.object.get("schema_version").and_then(Value::as_u64) {
        Some(version) if version > SCHEMA_VERSION => {
            Err(store.mistake(&["schema_version"], "a newer runnerd wrote it; upgrade runnerd"))
        }
        _ => Ok(store.object),
    }
}
