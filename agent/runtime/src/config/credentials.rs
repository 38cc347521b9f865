//! `credentials.json`: keys by the name of their variable.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use super::Places;
use crate::document::Document;
use crate::error::{Error, Result};
use crate::folder::{Folder, PRIVATE};

const FILE: &str = "credentials.json";

pub(super) fn read_credentials(
    folder: Option<&Path>,
    warnings: &mut Vec<String>,
) -> Result<BTreeMap<String, String>> {
    let Some(path) = folder.map(|it| it.join(FILE)) else { return Ok(BTreeMap::new()) };
    let Some(document) = Document::at(&path)? else { return Ok(BTreeMap::new()) };
    if path.metadata().is_ok_and(|status| status.permissions().mode() & 0o077 != 0) {
        warnings
            .push(format!("others can read or change {}; run `chmod 600` on it", document.name));
    }
    Ok(document.strings()?.collect())
}

/// Stores a key where only the user can read it. An empty key removes the stored one.
pub fn save_key(places: &Places, variable: &str, key: &str) -> Result<()> {
    let path = places.user.as_deref();
    let path = path.ok_or_else(|| Error::Invalid("set HOME, so that keys have a place".into()))?;
    std::fs::create_dir_all(path).map_err(Error::cannot(format!("make {}", path.display())))?;
    let folder = Folder::open(path)?;
    folder.lock()?;
    let mut keys = read_credentials(Some(path), &mut Vec::new())?;
    keys.insert(variable.into(), key.into());
    keys.retain(|_, key| !key.is_empty());
    folder.replace(FILE, format!("{:#}\n", json!(keys)).as_bytes(), PRIVATE)
}
