//! One path in the repository's commits and in its index.

use bstr::ByteSlice;
use policy::RepoPath;

use crate::error::{NEVER, Result, fail};
use crate::files::join;
use crate::git::{Entry, Git, Scratch, as_path, entries, read_blobs};

/// While one of these is in the git directory, moving the branch would confuse an operation of the person's.
const IN_PROGRESS: [&str; 7] = [
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "BISECT_LOG",
    "rebase-merge",
    "rebase-apply",
    "sequencer",
];

pub(super) struct Tracked<'a> {
    pub(super) git: &'a Git,
    /// From the repository's top.
    pub(super) path: Vec<u8>,
}

impl<'a> Tracked<'a> {
    pub(super) fn new(git: &'a Git, path: &RepoPath) -> Result<Self> {
        Ok(Self { git, path: join(&git.repository()?.prefix, path.as_bytes()) })
    }

    pub(super) fn is_mid_operation(&self) -> Result<bool> {
        let git_dir = &self.git.repository()?.git_dir;
        Ok(IN_PROGRESS.iter().any(|name| git_dir.join(name).exists()))
    }

    pub(super) fn in_commit(&self, commit: &str) -> Result<Option<Entry>> {
        let listing =
            self.git.writing(&["ls-tree", "-z", commit])?.paths([&self.path[..]]).run(&NEVER)?;
        let found = entries(&listing).next();
        match found.as_ref().map(|(_, fields)| &fields[..]) {
            None => Ok(None),
            Some([mode @ ("100644" | "100755"), _, id]) => {
                Ok(Some(Entry { mode: (*mode).into(), id: (*id).into() }))
            }
            Some(_) => fail!("the last commit has a link or a folder in its place"),
        }
    }

    pub(super) fn in_index(&self) -> Result<Option<Entry>> {
        let listing = self
            .git
            .writing(&["ls-files", "--stage", "-v", "-z"])?
            .paths([&self.path[..]])
            .run(&NEVER)?;
        let found = entries(&listing).next();
        match found.as_ref().map(|(path, fields)| (*path == self.path, &fields[..])) {
            None => Ok(None),
            Some((true, ["H", mode @ ("100644" | "100755"), id, "0"])) => {
                Ok(Some(Entry { mode: (*mode).into(), id: (*id).into() }))
            }
            Some(_) => fail!(
                "the index has it in conflict, as another kind of file, or marked to be skipped"
            ),
        }
    }

    /// Stores content as a blob: as `git add` would convert it, or else as it is.
    pub(super) fn store(&self, bytes: &[u8], convert: bool) -> Result<String> {
        let mut how = std::ffi::OsString::from(if convert { "--path=" } else { "--no-filters" });
        how.extend(convert.then(|| as_path(&self.path).as_os_str()));
        let id = self
            .git
            .writing(&["hash-object", "-w", "--stdin"])?
            .args([how])
            .input(bytes)
            .run(&NEVER)?;
        Ok(id.trim().to_str_lossy().into_owned())
    }

    /// Makes in the blob `onto` the change between two others, unless it touches a change of `onto`'s own.
    pub(super) fn merge(&self, [from, to]: [&str; 2], onto: &str) -> Result<Option<String>> {
        if from == onto {
            return Ok(Some(to.into()));
        }
        let blobs = read_blobs(self.git.command(&["cat-file"])?, &[from, to, onto], &NEVER)?;
        let merged = Scratch::merge(self.git, [&blobs[0], &blobs[1]], &blobs[2], &NEVER)?;
        merged.map(|bytes| self.store(&bytes, false)).transpose()
    }

    /// Changes the index's entry and moves `HEAD`, or does neither. Each is a pair of old and new.
    pub(super) fn advance(
        &self,
        index: [Option<&Entry>; 2],
        [from, to]: [&str; 2],
        reason: &str,
    ) -> Result<()> {
        if self.in_index()?.as_ref() != index[0] {
            fail!("the file was staged in the meantime");
        }
        self.stage(index[1])?;
        let moved = self.git.writing(&["update-ref", "-m", reason, "HEAD", to, from])?.run(&NEVER);
        moved.map(drop).or_else(|error| self.stage(index[0]).and(Err(error)))
    }

    fn stage(&self, entry: Option<&Entry>) -> Result<()> {
        let update = self.git.writing(&["update-index"])?;
        let update = match entry {
            Some(Entry { mode, id }) => {
                update.args(["--add", "--cacheinfo", mode, id]).args([as_path(&self.path)])
            }
            None => update.args(["--force-remove"]).paths([&self.path[..]]),
        };
        update.run(&NEVER).map(drop)
    }
}
