//! From a path in a call to the real path in the workspace.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;
use gix_validate::path::component::Options;
use policy::RepoPath;

use super::{Kind, Root, folders_above, join, split};
use crate::error::{Context, Result, fail};
use crate::limits::{PATH_BYTES, PATH_DEPTH};

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

impl Root {
    /// Resolves `.`, `..` and links. The end of the path need not exist.
    pub(crate) fn resolve(&self, given: &str) -> Result<RepoPath> {
        if given.len() > PATH_BYTES || given.contains('\0') {
            fail!("a path has at most {PATH_BYTES} bytes, and no NUL");
        }
        let shown = RepoPath::new(given);
        let (mut real, mut links) = (Vec::new(), 0);
        let Some(mut rest) = self.components(given.as_bytes(), &mut real) else {
            fail!("{shown} is outside the workspace; give a path relative to it");
        };
        while let Some(name) = rest.pop() {
            if name == b".." {
                if real.is_empty() {
                    fail!("{shown} leads outside the workspace");
                }
                real.truncate(split(&real).0.len());
                continue;
            }
            let next = join(&real, &name);
            let action = format_args!("look at {shown}");
            match self.stat(&next).cannot(action)?.as_ref().map(Kind::of) {
                Some(Kind::Link) if links == MAX_LINKS => fail!("{shown} is in a loop of links"),
                Some(Kind::Link) => {
                    links += 1;
                    match self.components(&self.read_link(&next).cannot(action)?, &mut real) {
                        Some(target) => rest.extend(target),
                        None => fail!("{shown} leads outside the workspace through a link"),
                    }
                }
                Some(Kind::File | Kind::Special) if !rest.is_empty() => {
                    fail!("cannot reach {shown}: {} is not a folder", RepoPath::new(next))
                }
                _ => real = next,
            }
        }
        Ok(RepoPath::new(real))
    }

    /// A path's names, last first. An absolute one must be in the workspace, and empties `start`.
    fn components(&self, mut path: &[u8], start: &mut Vec<u8>) -> Option<Vec<Vec<u8>>> {
        if path.starts_with(b"/") {
            let whole = Path::new(OsStr::from_bytes(path));
            let inside = whole.strip_prefix(self.path()).or(whole.strip_prefix(&self.given_path));
            path = inside.ok()?.as_os_str().as_bytes();
            start.clear();
        }
        let names = path.rsplit_str("/").filter(|name| !matches!(*name, b"" | b"."));
        Some(names.map(<[u8]>::to_vec).collect())
    }

    /// Refuses a real path that is git's own, or that git or the gate would not take.
    pub(crate) fn check_editable(&self, path: &RepoPath) -> Result<()> {
        let bytes = path.as_bytes();
        if bytes.is_empty() {
            fail!("`path` must name a file");
        }
        let options = Options { protect_windows: false, protect_hfs: true, protect_ntfs: true };
        for name in bytes.split_str("/") {
            if name.eq_ignore_ascii_case(b".git") {
                fail!("cannot write {path}: no edit may write in .git");
            }
            gix_validate::path::component(name.as_bstr(), None, options)
                .cannot(format_args!("write {path}, since git refuses this name"))?;
        }
        if bytes.split_str("/").count() > PATH_DEPTH || bytes.len() > PATH_BYTES {
            fail!(
                "cannot write {path}: a path has at most {PATH_DEPTH} levels and {PATH_BYTES} bytes"
            );
        }
        // A `.git` file or link can give the git directory any name.
        let has = |folder, name: &str| self.has(&join(folder, name.as_bytes()));
        let is_git_directory = |folder| {
            has(folder, "HEAD")
                && (has(folder, "commondir") || has(folder, "objects") && has(folder, "refs"))
        };
        if folders_above(bytes).any(is_git_directory) {
            fail!("cannot write {path}: no edit may write in a git directory");
        }
        Ok(())
    }
}
