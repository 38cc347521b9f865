//! How the layer that an image's root wrote changes the image's entries.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use images::{Entry, SHARED_FOLDERS};
use monitor_client::{Found, Place, Want};

use crate::error::{Context, Result, failed};

/// As for an image.
const MAX_NAMES: u16 = 1024;

/// Each path with its new entry, or with none if it was removed.
#[derive(Default)]
pub(crate) struct Changes(Vec<(PathBuf, Option<Entry>)>);

impl Changes {
    pub(crate) fn of(layer: Place<'_>) -> Result<Self> {
        let look = |path: &Path, want| {
            let found = layer.look(path.as_os_str().as_bytes(), want);
            found.map(|(found, _)| found).context("read what root_setup wrote")
        };
        let mut paths = Vec::new();
        for folder in [""].iter().chain(SHARED_FOLDERS).map(Path::new) {
            if let Found::Folder { names, .. } = look(folder, Want::Names(MAX_NAMES + 1))? {
                paths.extend(names.iter().map(|name| folder.join(OsStr::from_bytes(name))));
            }
        }
        if paths.len() > MAX_NAMES.into() {
            return Err(failed(format!(
                "root_setup is past the limit of {MAX_NAMES} names directly in /, /etc, /home and /var"
            )));
        }
        let change = |path: PathBuf| {
            let inside = Path::new("/").join(&path);
            // An overlay shows it, so no path of the host is needed.
            let bind =
                |is_dir| Entry::Bind { host: PathBuf::new(), inside: inside.clone(), is_dir };
            let entry = match look(&path, Want::Target)? {
                Found::File { .. } => Some(bind(false)),
                Found::Folder { .. } => Some(bind(true)),
                Found::Link(target) => {
                    let target = OsStr::from_bytes(&target).into();
                    Some(Entry::Symlink { inside: inside.clone(), target })
                }
                Found::Absent | Found::Other => None,
            };
            Ok((inside, entry))
        };
        let entries = paths.into_iter().filter(|path| images::is_entry(path));
        entries.map(change).collect::<Result<_>>().map(Self)
    }

    pub(super) fn apply(&self, entries: &[Entry]) -> Vec<Entry> {
        let is_kept =
            |entry: &&Entry| !self.0.iter().any(|(path, _)| entry.inside().starts_with(path));
        let new = self.0.iter().flat_map(|(_, entry)| entry);
        entries.iter().filter(is_kept).chain(new).cloned().collect()
    }
}
