//! From a verified change to a branch, in two steps, so that the intent can be recorded between them.

mod signature;
mod transfer;

use std::fs;
use std::path::PathBuf;

use crate::source::{Place, Remote, StoredCommit};
use crate::{
    Access, Branch, CommitId, CommitText, Error, Mirror, Result, Uploads, VerifiedChange, Watch,
};
use jail::error::Context;
use jail::files::{self, Flush};
use jail::gate::{Blob, Draft};
use jail::git::{Repo, inside_repository};
use jail::view::Kind;

pub use self::signature::Signer;

impl Mirror {
    /// Keeps a verified change, through a power cut, under the id of its attempt.
    pub fn store(
        &self,
        attempt: &str,
        change: VerifiedChange,
        watch: &Watch,
    ) -> Result<StoredCommit> {
        if change.mirror_dir != self.repo.git_dir {
            return Err(Error::Invalid(format!("the change was not made on {}", self.origin())));
        }
        self.record(attempt, &change.repo, change.commit.clone(), &change.uploads, watch)
    }

    /// Keeps a commit that sets one file to what the operator gave. No agent's bytes may come this way.
    pub fn store_file(
        &self,
        name: &str,
        base: &CommitId,
        path: &str,
        content: &[u8],
        (text, signer): (&CommitText, Option<Signer<'_>>),
        watch: &Watch,
    ) -> Result<StoredCommit> {
        if self.read_files(base, &[path], 0, watch)?.contains(&crate::FileRead::NotRegular) {
            return Err(Error::Invalid(format!(
                "{path:?} is a folder or leads through a link in {}",
                self.origin()
            )));
        }
        let blob = Blob { kind: Kind::File, bytes: content.to_vec() };
        let puts = [(&inside_repository(path)?[..], Some(&blob))];
        let draft = Draft::write(&self.repo, &self.cache.tmp(), base, &puts, text, watch)?;
        let sign = |signer| signature::signed(&draft.repo, &draft.commit, signer, watch);
        let id = signer.map_or(Ok(draft.commit.clone()), sign)?;
        let commit = StoredCommit { id, parent: base.clone() };
        self.record(name, &draft.repo, commit, &Uploads::default(), watch)
    }

    /// The commit stored for an attempt.
    pub fn stored(&self, attempt: &str, watch: &Watch) -> Result<Option<StoredCommit>> {
        let Some(line) = files::optional(fs::read(self.stored_path(attempt)?))
            .context("read a stored commit")?
        else {
            return Ok(None);
        };
        let id = CommitId::leading(&line)?;
        Ok(self.repo.resolve(&format!("{id}^"), watch)?.map(|parent| StoredCommit { id, parent }))
    }

    /// Drops the record of an attempt's commit.
    pub fn forget(&self, attempt: &str) -> Result<()> {
        let (path, action) = (self.stored_path(attempt)?, "forget a stored commit");
        let Some(line) = files::optional(fs::read(&path)).context(action)? else { return Ok(()) };
        files::optional(fs::remove_file(path)).context(action)?;
        self.forget_uploads(&CommitId::leading(&line)?)
    }

    /// Sets a branch to the commit if it is absent (`expected` is `None`) or at the commit's parent.
    ///
    /// A branch that is already at the commit is a success, so a retry is harmless.
    pub fn push(
        &self,
        stored: &StoredCommit,
        branch: &Branch,
        expected: Option<&CommitId>,
        access: &Access,
        watch: &Watch,
    ) -> Result<()> {
        if let Some(other) = expected.filter(|&expected| *expected != stored.parent) {
            return Err(Error::Conflict(format!(
                "commit {} does not build on {other}, so it would overwrite {branch}",
                stored.id
            )));
        }
        self.upload(&stored.id, access, watch)?;
        let pushed = match &self.origin().0 {
            Place::Local(local) => {
                let [id, parent] = [&stored.id, &stored.parent].map(std::slice::from_ref);
                let pack = || self.repo.pack(id, parent, &[], self.cache.scratch_file()?, watch);
                local.receive(pack, stored, branch, expected, watch)
            }
            Place::Remote(address) => {
                Remote::new(address, access, watch)?.push(self, &stored.id, branch, expected)
            }
        };
        let Err(error) = pushed else { return Ok(()) };
        // Only the branch itself can tell a lost reply from a refusal.
        match self.origin().branch_value(branch, access, watch) {
            Ok(Some(found)) if found == stored.id => Ok(()),
            Ok(found) if found.as_ref() != expected => {
                let show = |value: Option<&CommitId>| {
                    value.map_or("absent".into(), |id| format!("at {id}"))
                };
                Err(Error::Conflict(format!(
                    "branch {branch} is {}, not {}; it was left alone",
                    show(found.as_ref()),
                    show(expected)
                )))
            }
            _ => Err(error),
        }
    }

    /// Takes a commit's objects from the repository that has them, then names it for the attempt.
    fn record(
        &self,
        attempt: &str,
        from: &Repo,
        commit: StoredCommit,
        uploads: &Uploads,
        watch: &Watch,
    ) -> Result<StoredCommit> {
        let path = self.stored_path(attempt)?;
        let _lock = self.lock(watch)?;
        if path.exists() {
            return Err(Error::Conflict(format!("a commit is already stored for {attempt}")));
        }
        self.adopt(from, watch)?;
        self.keep_uploads(&commit.id, uploads)?;
        files::replace(&path, format!("{}\n", commit.id).as_bytes(), Flush::Now)?;
        Ok(commit)
    }

    fn stored_path(&self, attempt: &str) -> Result<PathBuf> {
        if attempt.is_empty()
            || !attempt.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        {
            return Err(Error::Invalid(format!("{attempt:?} is not an attempt id")));
        }
        Ok(self.repo.git_dir.join("refs/attempts").join(attempt))
    }
}
