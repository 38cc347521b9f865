//! `writable_paths`: where programs may write besides the workspace and the temporary folders.

use std::path::{Path, PathBuf};

use super::Places;
use super::file::{File, absolute};
use crate::error::Result;

const KEY: &str = "writable_paths";

/// Only the user's own file can name them.
pub(super) fn writable_paths(
    [own, workspace]: [Option<&File>; 2],
    places: &Places,
    warnings: &mut Vec<String>,
) -> Result<Vec<PathBuf>> {
    if let Some(file) = workspace.filter(|file| !file.settings.writable_paths.is_empty()) {
        let problem = format!("{KEY} has no effect in a repository; move it to your config.json");
        warnings.push(file.document.locate(&[KEY], problem));
    }
    let Some(own) = own else { return Ok(Vec::new()) };
    let path_of = |entry: &String| {
        let mistake = |why| own.document.mistake(&[KEY], format!("{entry:?} in {KEY} {why}"));
        let path = match (Path::new(entry).strip_prefix("~"), &places.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            (Ok(_), None) => return Err(mistake("needs HOME to be set")),
            _ if entry.starts_with('/') => entry.into(),
            _ => return Err(mistake("must start with / or ~/")),
        };
        let path = real(&path);
        match own_files(places).any(|file| file.starts_with(&path)) {
            true => Err(mistake("would let a program change this configuration; name less")),
            false => Ok(path),
        }
    };
    own.settings.writable_paths.iter().map(path_of).collect()
}

/// The folder of the user's configuration and its files, each of which may be a link.
pub(super) fn own_files(places: &Places) -> impl Iterator<Item = PathBuf> {
    places.user.iter().map(|folder| real(folder)).flat_map(|folder| {
        let names = ["config.json", "credentials.json", "trusted.json"];
        names.map(|name| real(&folder.join(name))).into_iter().chain([folder])
    })
}

pub(super) fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| absolute(path))
}
