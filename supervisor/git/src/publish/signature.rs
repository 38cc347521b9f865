//! Adding a signature to a commit that is not yet stored.

use bstr::ByteSlice;
use jail::git::Repo;

use crate::{CommitId, Error, Result, VerifiedChange, Watch};

/// Gives the armoured signature of some bytes.
pub type Signer<'a> = &'a dyn Fn(&[u8]) -> Result<String>;

impl VerifiedChange {
    /// Its commit gets another id, and keeps its tree and parent.
    pub fn sign(&mut self, signer: Signer<'_>, watch: &Watch) -> Result<()> {
        self.commit.id = signed(&self.repo, &self.commit.id, signer, watch)?;
        Ok(())
    }
}

/// The format is in gitformat-signature(5).
pub(super) fn signed(
    repo: &Repo,
    commit: &CommitId,
    signer: Signer<'_>,
    watch: &Watch,
) -> Result<CommitId> {
    let git = || repo.git("sign the commit", watch).config("core.fsync", "none");
    let plain = git().args(["cat-file", "commit", commit.as_str()]).run()?;
    let (headers, message) = plain
        .split_once_str("\n\n")
        .ok_or_else(|| Error::Failed("the commit has no message".into()))?;
    let name = if commit.is_sha256() { "gpgsig-sha256" } else { "gpgsig" };
    let header = format!("\n{name} {}\n\n", signer(&plain)?.trim_end().replace('\n', "\n "));
    let object = [headers, header.as_bytes(), message].concat();
    let id = git().args(["hash-object", "-t", "commit", "-w", "--stdin"]).run_with(&object)?;
    // The mirror takes over only packs.
    let pack = repo.objects().join("pack/pack").display().to_string();
    git().args(["pack-objects", "-q", &pack]).run_with(&id)?;
    CommitId::leading(&id)
}
