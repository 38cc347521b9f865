//! Carrying a stored commit to another host, which can then finish its push.
//!
//! The bytes are a git bundle of version 3, with one commit and its parent as the prerequisite.

use std::io::Read;

use bstr::ByteSlice;

use crate::{Access, CommitId, Error, Mirror, Result, StoredCommit, Uploads, Watch};
use jail::error::Context;

fn header(commit: &StoredCommit) -> String {
    let format = if commit.id.is_sha256() { "sha256" } else { "sha1" };
    format!(
        "# v3 git bundle\n@object-format={format}\n-{}\n{} refs/heads/change\n\n",
        commit.parent, commit.id
    )
}

/// The commit that a bundle claims to hold, and its pack.
fn split<'a>(id: &CommitId, bundle: &'a [u8]) -> Option<(StoredCommit, &'a [u8])> {
    let parent = CommitId::leading(bundle.lines().nth(2)?.strip_prefix(b"-")?).ok()?;
    let commit = StoredCommit { id: id.clone(), parent };
    let pack = bundle.strip_prefix(header(&commit).as_bytes())?;
    Some((commit, pack))
}

impl Mirror {
    /// The commit as bytes for [`Self::import_stored`]. They hold only what its parent lacks.
    pub fn export_stored(&self, stored: &StoredCommit, watch: &Watch) -> Result<Vec<u8>> {
        let action = format!("export commit {}", stored.id);
        let mut bundle = header(stored).into_bytes();
        self.repo
            .git(&action, watch)
            .args(["pack-objects", "--revs", "--thin", "--stdout", "--delta-base-offset", "-q"])
            .input(format!("{}\n^{}\n", stored.id, stored.parent).as_bytes())?
            .run_into(self.cache.scratch_file()?)?
            .read_to_end(&mut bundle)
            .context(action)?;
        Ok(bundle)
    }

    /// Stores an exported commit for an attempt, and first pins its parent if need be. A repeat is harmless.
    ///
    /// `id` must come from the recorded intent to publish: it alone shows that these bytes passed a gate.
    pub fn import_stored(
        &self,
        attempt: &str,
        id: &CommitId,
        (bundle, uploads): (&[u8], &Uploads),
        access: &Access,
        watch: &Watch,
    ) -> Result<StoredCommit> {
        let wrong = || Error::Invalid(format!("the bytes are not an export of commit {id}"));
        let (commit, pack) = split(id, bundle).ok_or_else(wrong)?;
        if self.stored(attempt, watch)?.as_ref() == Some(&commit) {
            return Ok(commit);
        }
        self.pin(commit.parent.as_str(), access, watch)?;

        let scratch = self.cache.scratch()?;
        let incoming = self.repo.borrower(scratch.path(), id.is_sha256())?;
        // Without it, a walk would look for history that a shallow mirror lacks.
        std::fs::write(scratch.path().join("shallow"), format!("{}\n", commit.parent))
            .context("make a repository for the commit")?;
        let git = || incoming.git(format_args!("import commit {id}"), watch);
        git()
            .config("core.fsync", "none")
            .args(["index-pack", "--stdin", "--fix-thin"])
            .run_with(pack)?;
        // It fails on any missing object, and lists the commits first.
        let range = format!("{}..{id}", commit.parent);
        let listing = git().args(["rev-list", "--objects", "--parents", &range]).run()?;
        if listing.lines().next() != Some(format!("{id} {}", commit.parent).as_bytes()) {
            return Err(wrong());
        }
        self.record(attempt, &incoming, commit, uploads, watch)
    }
}
