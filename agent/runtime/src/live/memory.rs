//! `.jern/memory.json`: an object of strings, in the form that the runner stores.

use std::collections::BTreeMap;
use std::path::PathBuf;

use policy::MAX_DOCUMENT_BYTES;
use serde_json::json;

use crate::config::Configuration;
use crate::document::Document;
use crate::error::{Error, Result};
use crate::folder::{Folder, PRIVATE};
use crate::records::FOLDER;
use crate::world::Memory;

const FILE: &str = "memory.json";

pub struct MemoryFile {
    root: PathBuf,
    /// In an attempt, the file may be all that can be written in its folder.
    writes_in_place: bool,
}

impl MemoryFile {
    pub fn new(Configuration { places, .. }: &Configuration) -> Self {
        Self { root: places.root.clone(), writes_in_place: places.attempt.is_some() }
    }
}

impl Memory for MemoryFile {
    fn get(&mut self, key: &str) -> Result<Option<String>> {
        let Some(folder) = Folder::root(&self.root)?.child(FOLDER)? else { return Ok(None) };
        Ok(read(&folder)?.remove(key))
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let folder = Folder::root(&self.root)?.make_child(FOLDER)?;
        folder.lock()?;
        let mut notes = read(&folder)?;
        notes.insert(key.into(), value.into());
        let text = evidence::terminal_json(&format!("{:#}\n", json!(notes)));
        if text.len() > MAX_DOCUMENT_BYTES {
            let limit = MAX_DOCUMENT_BYTES >> 10;
            let problem =
                format!("the memory would be over {limit} KiB; shorten this note or others");
            return Err(Error::Failed(problem));
        }
        match self.writes_in_place {
            true => folder.overwrite(FILE, text.as_bytes()),
            false => folder.replace(FILE, text.as_bytes(), PRIVATE),
        }
    }
}

fn read(folder: &Folder) -> Result<BTreeMap<String, String>> {
    let Some(document) = Document::within(folder, FILE)? else { return Ok(BTreeMap::new()) };
    Ok(document.strings()?.collect())
}
