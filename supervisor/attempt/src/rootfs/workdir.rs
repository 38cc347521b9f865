//! Whether the repository can be mounted where the baseline wants it.

use std::path::Path;

use images::Entry;

use crate::error::{Result, invalid};

/// Refuses a place that is reached through a link or a file, or that overlaps a shown host path.
pub(super) fn check(workdir: &Path, entries: &[Entry], shown: &[&Path]) -> Result<()> {
    let refuse = |fault: String| {
        Err(invalid(format!(
            "the workdir {} {fault}; choose another in environment.workdir",
            workdir.display()
        )))
    };
    if let Some(path) =
        shown.iter().find(|path| path.starts_with(workdir) || workdir.starts_with(path))
    {
        return refuse(format!("overlaps the read-only path {}", path.display()));
    }
    let Some(entry) = entries.iter().find(|entry| workdir.starts_with(entry.inside())) else {
        return Ok(());
    };
    let leads_through =
        |place: &Path| format!("leads through {}, a link or a file", place.display());
    let Entry::Bind { host, inside, is_dir: true } = entry else {
        return refuse(leads_through(entry.inside()));
    };
    // Outermost first, so that no link is ever followed on the host.
    let (mut host, mut place) = (host.clone(), inside.clone());
    for name in workdir.iter().skip(inside.iter().count()) {
        host.push(name);
        place.push(name);
        match host.symlink_metadata() {
            Ok(found) if found.is_dir() => {}
            Ok(_) => return refuse(leads_through(&place)),
            Err(_) => break,
        }
    }
    Ok(())
}
