//! Where a link in the copy of `/etc` would lead inside a sandbox.

use std::path::{Component, Path, PathBuf};

use super::{HOST_SETTINGS, PROGRAMS};

/// As in the kernel.
const MAX_LINKS: usize = 40;

/// A sandbox's files, as the host can reach them before there is a sandbox.
pub(super) struct View<'a> {
    pub(super) host: &'a Path,
    /// The folder that holds the copy, as `etc`.
    pub(super) copy: &'a Path,
    /// More host paths that the sandbox sees.
    pub(super) shown: &'a [PathBuf],
}

impl View<'_> {
    /// The absolute path that the sandbox lacks on the way to `path`, with all that follows it.
    pub(super) fn missing(&self, path: &Path) -> Option<PathBuf> {
        let (mut here, mut rest) = (PathBuf::from("/"), path.to_owned());
        let mut links = 0;
        loop {
            let mut components = rest.components();
            let (next, after) = (components.next()?, components.as_path().to_owned());
            match next {
                Component::ParentDir => drop(here.pop()),
                other => here.push(other),
            }
            rest = after;
            let lacked = || Some(here.iter().chain(&rest).collect());
            match self.find(&here) {
                Some(found) if !found.is_symlink() => {}
                Some(link) if links < MAX_LINKS => {
                    let Ok(target) = link.read_link() else { return lacked() };
                    (rest, links) = (target.iter().chain(&rest).collect(), links + 1);
                    here.pop();
                }
                None if self.is_parent_of_a_mount(&here) && rest != Path::new("") => {}
                _ => return lacked(),
            }
        }
    }

    /// Where the host has what the sandbox has at `inside`.
    fn find(&self, inside: &Path) -> Option<PathBuf> {
        let relative = inside.strip_prefix("/").ok()?;
        let is_program = PROGRAMS.iter().any(|folder| relative.starts_with(folder))
            && !HOST_SETTINGS.iter().any(|folder| inside.starts_with(folder));
        let found = if self.shown.iter().any(|shown| inside == shown) {
            self.host.join(relative).canonicalize().ok()?
        } else if is_program || self.shown.iter().any(|shown| inside.starts_with(shown)) {
            self.host.join(relative)
        } else {
            self.copy.join(relative)
        };
        found.symlink_metadata().is_ok().then_some(found)
    }

    fn is_parent_of_a_mount(&self, inside: &Path) -> bool {
        let programs = PROGRAMS.iter().map(|folder| Path::new("/").join(folder));
        programs.chain(self.shown.iter().cloned()).any(|mount| mount.starts_with(inside))
    }
}
