//! Running git for the tools: in the workspace's repository, or apart from any.

mod command;
mod objects;
mod scratch;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use bstr::ByteSlice;

pub(crate) use self::command::GitCommand;
pub(crate) use self::objects::{Entry, entries, read_blobs, records};
pub(crate) use self::scratch::Scratch;
use crate::error::{NEVER, Result, fail};
use crate::process::Launcher;

pub(crate) struct Git {
    launcher: Launcher,
    repository: OnceLock<Repository>,
}

/// Found once, so that what a program later writes into `.git` cannot point git elsewhere.
pub(crate) struct Repository {
    pub(crate) git_dir: PathBuf,
    common_dir: PathBuf,
    top: PathBuf,
    /// The workspace's path from the top. Usually it is empty.
    pub(crate) prefix: Vec<u8>,
}

impl Git {
    pub(crate) fn new(launcher: Launcher) -> Self {
        Self { launcher, repository: OnceLock::new() }
    }

    pub(crate) fn launcher(&self) -> &Launcher {
        &self.launcher
    }

    /// An attempt's image need not have git.
    pub(crate) fn is_installed(&self) -> bool {
        command::search_path().iter().any(|folder| folder.join("git").is_file())
    }

    pub(crate) fn repository(&self) -> Result<&Repository> {
        if let Some(repository) = self.repository.get() {
            return Ok(repository);
        }
        let root = self.launcher.root();
        if !root.ancestors().any(|folder| folder.join(".git").exists()) {
            fail!("the workspace is not in a git repository");
        }
        let ask = ["rev-parse", "--absolute-git-dir", "--git-common-dir", "--show-toplevel"];
        let answer = GitCommand::new(&self.launcher, &ask).run(&NEVER)?;
        let paths: Vec<_> = answer.lines().map(|line| root.join(as_path(line))).collect();
        let Ok([git_dir, common_dir, top]) = <[PathBuf; 3]>::try_from(paths) else {
            fail!("the repository's path has a line break in it");
        };
        let Ok(prefix) = root.strip_prefix(&top) else {
            fail!("the workspace is not in its repository's work tree");
        };
        let prefix = prefix.as_os_str().as_bytes().to_vec();
        Ok(self.repository.get_or_init(|| Repository { git_dir, common_dir, top, prefix }))
    }

    /// A command in the workspace's folder.
    pub(crate) fn command(&self, args: &[&str]) -> Result<GitCommand<'_>> {
        let Repository { git_dir, top, .. } = self.repository()?;
        Ok(GitCommand::new(&self.launcher, args).env("GIT_DIR", git_dir).env("GIT_WORK_TREE", top))
    }

    /// A command at the repository's top that may write in the git directory, wherever that is.
    pub(crate) fn writing(&self, args: &[&str]) -> Result<GitCommand<'_>> {
        let Repository { git_dir, common_dir, top, .. } = self.repository()?;
        Ok(self.command(args)?.in_folder(top).writing_in(git_dir).writing_in(common_dir))
    }

    /// The id of the commit that a revision names, if it names one.
    pub(crate) fn commit_id(&self, revision: &str) -> Result<Option<String>> {
        if revision.starts_with('-') {
            return Ok(None);
        }
        let name = format!("{revision}^{{commit}}");
        let id = self.command(&["rev-parse", "--quiet", "--verify", &name])?.ask(&NEVER)?;
        let id = id.map(|id| id.trim().to_str_lossy().into_owned());
        Ok(id.filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit())))
    }
}

pub(crate) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
