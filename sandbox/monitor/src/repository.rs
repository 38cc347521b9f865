//! Finding a repository on this host, and its owner, without running git.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};

use crate::request::Part;

/// No path has a link in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repository {
    pub git_dir: OsString,
    /// Where objects and branches are; a linked work tree shares it.
    pub common_dir: OsString,
    pub work_tree: Option<OsString>,
    /// The uid and gid of the common folder.
    pub(crate) owner: (u32, u32),
    /// Its device and inode.
    pub identity: (u64, u64),
}

fn invalid<T>(why: String) -> io::Result<T> {
    Err(io::Error::new(ErrorKind::InvalidInput, why))
}

fn is_git_dir(dir: &Path) -> bool {
    dir.join("HEAD").is_file() && (dir.join("objects").is_dir() || dir.join("commondir").is_file())
}

/// Follows a file such as `.git` or `commondir`, which holds a path from its own folder.
fn follow(dir: &Path, name: &str, prefix: &str) -> io::Result<Option<PathBuf>> {
    let (path, mut line) = (dir.join(name), Vec::new());
    if !path.symlink_metadata().is_ok_and(|found| found.is_file()) {
        return Ok(None);
    }
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    File::from(rustix::fs::open(path, flags, Mode::empty())?).take(8192).read_to_end(&mut line)?;
    let target = line.trim_ascii_end().strip_prefix(prefix.as_bytes());
    target.map(|path| dir.join(OsString::from_vec(path.into())).canonicalize()).transpose()
}

impl Repository {
    /// The repository that holds `path`.
    pub(crate) fn discover(path: &Path) -> io::Result<Self> {
        let start = match path.canonicalize() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return invalid(format!("there is no repository at {path:?}: no such folder"));
            }
            start => start?,
        };
        for dir in start.ancestors().filter(|dir| dir.is_dir()) {
            match fs::symlink_metadata(dir.join(".git")) {
                Ok(entry) => {
                    let named = follow(dir, ".git", "gitdir: ")?;
                    let git_dir = named.map_or_else(|| dir.join(".git").canonicalize(), Ok)?;
                    return Self::open(git_dir, Some(dir), entry.uid());
                }
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                Err(_) if is_git_dir(dir) => {
                    return Self::open(dir.into(), None, dir.metadata()?.uid());
                }
                Err(_) => {}
            }
        }
        invalid(format!("{path:?} is not in a git repository: name one with --repo"))
    }

    /// `finder` owns the entry that led here.
    fn open(git_dir: PathBuf, work_tree: Option<&Path>, finder: u32) -> io::Result<Self> {
        if !is_git_dir(&git_dir) {
            return invalid(format!("{git_dir:?} is not a git repository"));
        }
        let common_dir = follow(&git_dir, "commondir", "")?.unwrap_or_else(|| git_dir.clone());
        let owner = common_dir.metadata()?;
        // Otherwise a user could point at a repository that they cannot read, and have it read as its owner.
        if [finder, git_dir.metadata()?.uid()].iter().any(|&uid| uid != 0 && uid != owner.uid()) {
            return invalid(format!(
                "the path leads to another user's repository: name {common_dir:?} itself"
            ));
        }
        Ok(Self {
            git_dir: git_dir.into(),
            common_dir: common_dir.into(),
            work_tree: work_tree.map(Into::into),
            owner: (owner.uid(), owner.gid()),
            identity: (owner.dev(), owner.ino()),
        })
    }

    pub fn owner(&self) -> u32 {
        self.owner.0
    }

    pub fn folder(&self, part: Part) -> Option<&OsString> {
        match part {
            Part::GitDir => Some(&self.git_dir),
            Part::CommonDir => Some(&self.common_dir),
            Part::WorkTree => self.work_tree.as_ref(),
        }
    }

    /// Every folder that it has.
    pub(crate) fn folders(&self) -> impl Iterator<Item = &OsString> {
        [&self.git_dir, &self.common_dir].into_iter().chain(&self.work_tree)
    }
}
