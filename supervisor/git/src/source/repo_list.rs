//! Lists of repositories, such as `api.repos`. An entry is a folder, a repository's URL, or the
//! start of such URLs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::{Error, Origin, Result};

/// Makes each relative path start at `folder`.
pub fn resolve(entries: &mut [String], folder: &Path) {
    for entry in entries.iter_mut().filter(|entry| !entry.is_empty() && !is_remote(entry)) {
        *entry = folder.join(&*entry).display().to_string();
    }
}

/// `list` is its name, for the error.
pub fn check(list: &str, entries: &[String]) -> Result<()> {
    for (n, entry) in (1..).zip(entries).filter(|(_, entry)| local_path(entry).is_none()) {
        Origin::parse(entry)
            .map_err(|cause| Error::Invalid(format!("entry {n} of {list}: {cause}")))?;
    }
    Ok(())
}

/// The repository, if an entry covers it. `None` says nothing of what is on this host.
pub fn find(entries: &[String], repo: &str) -> Result<Option<Origin>> {
    let Some(path) = local_path(repo) else {
        let origin = Origin::parse(repo).ok().filter(|_| is_remote(repo));
        let entries = entries.iter().filter(|entry| local_path(entry).is_none());
        return Ok(origin.filter(|origin| entries.clone().any(|entry| covers(entry, origin))));
    };
    let real =
        |path: &Path| monitor_client::inspect(path).ok().map(|found| PathBuf::from(found.path));
    let folders: Vec<_> = entries.iter().filter_map(|entry| real(&local_path(entry)?)).collect();
    let inside = |path: &Path| folders.iter().any(|folder| path.starts_with(folder));
    if !path.ancestors().find_map(real).is_some_and(|nearest| inside(&nearest)) {
        return Ok(None);
    }
    // A folder can lie in a repository above it, and a `.git` file can point anywhere.
    let origin = match Origin::from_path(&path) {
        Err(error) if error.is_out_of_bounds() => return Ok(None),
        origin => origin?,
    };
    Ok((origin.local_path().is_some_and(inside) && inside(Path::new(&origin.location())))
        .then_some(origin))
}

/// Whether an entry covers an [`Origin::location`]. It looks at no file, so the repository may be gone.
pub fn has(entries: &[String], location: &str) -> bool {
    match local_path(location) {
        Some(path) => {
            entries.iter().filter_map(|entry| local_path(entry)).any(|it| path.starts_with(it))
        }
        None => find(entries, location).is_ok_and(|found| found.is_some()),
    }
}

/// The folders among the entries.
pub fn folders(entries: &[String]) -> impl Iterator<Item = OsString> {
    entries.iter().filter_map(|entry| local_path(entry)).map(Into::into)
}

/// As git tells a URL from a path: by a colon before any slash.
pub(crate) fn is_remote(text: &str) -> bool {
    text.split('/').next().is_some_and(|first| first.contains(':'))
}

fn local_path(text: &str) -> Option<PathBuf> {
    if text.starts_with('/') {
        return Some(text.into());
    }
    url::Url::parse(text).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

/// The same scheme, user, host and port, and whole components of the path.
fn covers(entry: &str, origin: &Origin) -> bool {
    let scheme = |origin: &Origin| {
        origin.location().split_once("://").map_or("ssh", |(scheme, _)| scheme).to_owned()
    };
    let Ok(allowed) = Origin::parse(entry) else { return false };
    let (name, start) = (origin.name(), allowed.name());
    let names_one = entry.trim_end_matches('/').ends_with(".git");
    let rest = name.strip_prefix(start.trim_end_matches('/'));
    origin.local_path().is_none()
        && scheme(&allowed) == scheme(origin)
        && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/') && !names_one)
}
