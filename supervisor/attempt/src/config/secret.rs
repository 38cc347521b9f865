//! Files that hold one key or token.

use std::path::Path;

use crate::error::{Result, invalid};

/// Without what an editor adds around it. `key` is the setting that names the file.
pub(super) fn read_secret(key: &str, path: &Path) -> Result<String> {
    match monitor_client::read_to_string(path) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').trim().to_owned()),
        Err(cause) => Err(invalid(format!("cannot read {key} {}: {cause}", path.display()))),
    }
}
