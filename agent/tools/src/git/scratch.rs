//! A temporary folder in which git works with none of the user's or the repository's settings.

use std::sync::atomic::AtomicBool;

use tempfile::TempDir;

use super::{Git, GitCommand};
use crate::error::{Context, Result};
use crate::files::Root;
use crate::limits::LARGE_FILE_BYTES;

pub(crate) struct Scratch<'a> {
    git: &'a Git,
    root: Root,
    _folder: TempDir,
}

impl<'a> Scratch<'a> {
    pub(crate) fn new(git: &'a Git) -> Result<Self> {
        let action = "make a temporary folder";
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix("runnerd-agent-").permissions(private).tempdir();
        let folder = folder.cannot(action)?;
        Ok(Self { git, root: Root::open(folder.path()).cannot(action)?, _folder: folder })
    }

    /// The folder is the work tree of an empty repository.
    pub(crate) fn repository(git: &'a Git, config: &str) -> Result<Self> {
        let scratch = Self::new(git)?;
        scratch.put(b".git/HEAD", b"ref: refs/heads/main\n")?;
        scratch.put(b".git/config", config.as_bytes())?;
        scratch.put(b".git/objects/empty", b"")?;
        scratch.put(b".git/refs/empty.lock", b"")?;
        Ok(scratch)
    }

    pub(crate) fn put(&self, path: &[u8], bytes: &[u8]) -> Result<()> {
        self.root.put(path, bytes, true).cannot("write a temporary file")
    }

    pub(crate) fn command(&self, args: &[&str]) -> GitCommand<'_> {
        let folder = self.root.path();
        let settings = [
            ("GIT_DIR", ".git"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_CONFIG_COUNT", "0"),
            ("GIT_CONFIG_PARAMETERS", ""),
            ("GIT_ATTR_NOSYSTEM", "1"),
            ("HOME", "/dev/null"),
            ("XDG_CONFIG_HOME", "/dev/null"),
        ];
        let command =
            GitCommand::new(self.git.launcher(), args).in_folder(folder).writing_in(folder);
        settings.into_iter().fold(command, |command, (name, value)| command.env(name, value))
    }

    /// Makes in `onto` the change that leads from `from` to `to`, unless the two changes touch.
    pub(crate) fn merge(
        git: &'a Git,
        [from, to]: [&[u8]; 2],
        onto: &[u8],
        cancel: &AtomicBool,
    ) -> Result<Option<Vec<u8>>> {
        if onto == from || onto == to {
            return Ok(Some(to.to_vec()));
        }
        let scratch = Self::new(git)?;
        for (name, bytes) in [("onto", onto), ("from", from), ("to", to)] {
            scratch.put(name.as_bytes(), bytes)?;
        }
        let merge = scratch.command(&["merge-file", "--stdout", "--quiet", "onto", "from", "to"]);
        let output = merge.output(LARGE_FILE_BYTES as usize, cancel)?;
        Ok((output.code == Some(0)).then_some(output.bytes))
    }
}
