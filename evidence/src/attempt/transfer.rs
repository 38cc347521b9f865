//! Carrying an attempt's folder to another host, or to another key.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::names::SEALED;
use super::{AttemptDir, ENVELOPE, EVENTS, RECEIPT, is_file_name};
use crate::error::{During, Error, Result};
use crate::files::Lock;
use crate::{DataKey, files};

/// An attempt's files, decrypted, by their names in a bundle.
pub type Files = BTreeMap<String, Vec<u8>>;

const PLAIN: [&str; 3] = [EVENTS, RECEIPT, ENVELOPE];

impl AttemptDir {
    /// What the folder holds now. Nobody may be writing to it.
    pub fn files(&self, key: &DataKey) -> Result<Files> {
        let mut found = Files::new();
        for entry in files::list(self.path())? {
            if let Some(stem) = entry.strip_suffix(SEALED) {
                found.extend(self.unseal(stem, key)?);
            } else if PLAIN.contains(&entry.as_str()) {
                let path = self.path().join(&entry);
                found.insert(entry, fs::read(&path).during("read", &path)?);
            }
        }
        Ok(found)
    }

    /// A finished attempt's signed files, decrypted.
    pub fn bundle(&self, key: &DataKey) -> Result<Files> {
        let _lock =
            Lock::try_shared(self.path())?.ok_or_else(|| Error::Live(self.attempt().into()))?;
        let statement =
            self.last_statement()?.ok_or_else(|| Error::Unfinished(self.attempt().into()))?;
        let mut found = self.files(key)?;
        let names =
            statement.subject.into_iter().map(|subject| subject.name).chain([ENVELOPE.into()]);
        Ok(names.map(|name| (name.clone(), found.remove(&name).unwrap_or_default())).collect())
    }

    /// Fills a new folder, which the caller then renames to this one's path.
    pub fn stage(&self, folder: &Path, given: &Files, key: &DataKey) -> Result<()> {
        files::create_dir(folder)?;
        for (name, bytes) in given {
            let (entry, stored) = match name.as_str() {
                name if !is_file_name(name) => return Err(Error::FileName(name.to_owned())),
                name if PLAIN.contains(&name) => (name.to_owned(), bytes.clone()),
                _ => self.seal(name, bytes, key)?,
            };
            files::replace(&folder.join(entry), &stored)?;
        }
        Ok(())
    }

    /// Makes the folder survive a power cut.
    pub fn sync(&self) -> Result<()> {
        files::list(self.path())?
            .iter()
            .try_for_each(|name| files::sync(&self.path().join(name)))?;
        files::sync(self.path())?;
        files::sync_parent(self.path())
    }
}
