//! The paths that every sandbox makes itself.

use std::path::{Component, Path};

use crate::error::{Result, invalid};

pub(crate) const REPO: &str = policy::Workdir::DEFAULT;
pub(crate) const OTHER_REPOS: &str = "/repos";
pub(crate) const HOME: &str = "/home/agent";
pub(crate) const RUNTIME_DIR: &str = "/run/user/1000";
pub(crate) const ARTIFACTS: &str = "/run/runnerd/artifacts";
const OURS: &str = "/run/runnerd";

/// Refuses a host path that would cover, or lie in, what the sandbox makes itself.
pub(crate) fn check_place(path: &Path) -> Result<()> {
    let shown = path.display();
    if !path.is_absolute() || path.components().any(|part| part == Component::ParentDir) {
        return Err(invalid(format!("the read-only path {shown} must be absolute, with no `..`")));
    }
    let whole = [REPO, HOME, OURS, "/proc", "/dev", "/sys"];
    let inside = whole.into_iter().find(|place| path.starts_with(place));
    let mut made = whole.into_iter().chain(["/tmp", "/var/tmp", "/etc/passwd"]);
    match inside.or(made.find(|place| Path::new(place).starts_with(path))) {
        Some(place) => Err(invalid(format!(
            "the read-only path {shown} clashes with the sandbox's own {place}; name another folder"
        ))),
        None => Ok(()),
    }
}
