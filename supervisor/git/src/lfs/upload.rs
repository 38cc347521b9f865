//! The objects of a stored commit, which reach the origin before the commit does.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use monitor_client::git::Operation;

use super::{Pointer, explain_missing_program};
use crate::source::{Place, Remote};
use crate::{Access, CommitId, Error, Mirror, Origin, Result, Watch};
use jail::error::Context;
use jail::files::{self, Flush};
use jail::git::Repo;
use jail::pointer::{is_oid, object_path};

/// The name under which the server's URL is kept, if it is not the origin's own.
const URL: &str = "url";

/// The content of each new object by its SHA-256, and where they go.
#[derive(Clone, Debug, Default)]
pub struct Uploads(BTreeMap<String, Vec<u8>>);

impl Uploads {
    pub(crate) fn add(&mut self, content: Vec<u8>) {
        self.0.insert(Pointer::of(&content).oid, content);
    }

    pub(crate) fn send_to(&mut self, url: String) {
        self.0.insert(URL.into(), url.into());
    }

    /// From what [`Self::into_files`] gave on another host.
    pub fn from_files(files: BTreeMap<String, Vec<u8>>) -> Result<Self> {
        match files
            .iter()
            .find(|(name, content)| *name != URL && **name != Pointer::of(content).oid)
        {
            Some((name, _)) => Err(Error::Invalid(format!("{name:?} is not that LFS object"))),
            None => Ok(Self(files)),
        }
    }

    pub fn into_files(self) -> BTreeMap<String, Vec<u8>> {
        self.0
    }

    pub fn objects(&self) -> impl Iterator<Item = (&String, &Vec<u8>)> {
        self.0.iter().filter(|(name, _)| is_oid(name))
    }

    /// Writes the objects where git-lfs looks for them.
    fn write_into(&self, repo: &Repo) -> Result<()> {
        self.objects()
            .try_for_each(|(oid, content)| repo.put(&object_path(oid).to_string_lossy(), content))
    }
}

impl Mirror {
    fn uploads_dir(&self, commit: &CommitId) -> PathBuf {
        self.repo.git_dir.join("uploads").join(commit.as_str())
    }

    /// Keeps them through a power cut, until the commit is forgotten.
    pub(crate) fn keep_uploads(&self, commit: &CommitId, uploads: &Uploads) -> Result<()> {
        let dir = self.uploads_dir(commit);
        uploads
            .0
            .iter()
            .try_for_each(|(name, bytes)| files::replace(&dir.join(name), bytes, Flush::Now))?;
        let above = dir.ancestors().skip(1).take(if uploads.0.is_empty() { 0 } else { 2 });
        above
            .into_iter()
            .try_for_each(|made| File::open(made)?.sync_all())
            .context("keep the LFS objects")
    }

    /// What must reach the origin before this stored commit.
    pub fn uploads(&self, commit: &CommitId) -> Result<Uploads> {
        let read = |path: PathBuf| {
            Ok((path.file_name().unwrap_or_default().to_string_lossy().into(), fs::read(path)?))
        };
        let all = files::list(&self.uploads_dir(commit))
            .and_then(|paths| paths.into_iter().map(read).collect::<io::Result<_>>());
        all.map(Uploads).context("read the stored LFS objects")
    }

    pub(crate) fn forget_uploads(&self, commit: &CommitId) -> Result<()> {
        monitor_client::remove(&self.uploads_dir(commit)).context("forget the stored LFS objects")
    }

    /// Sends a stored commit's objects. Sending them again is harmless.
    pub(crate) fn upload(&self, commit: &CommitId, access: &Access, watch: &Watch) -> Result<()> {
        let uploads = self.uploads(commit)?;
        let oids: Vec<_> = uploads.objects().map(|(oid, _)| oid).collect();
        if oids.is_empty() {
            return Ok(());
        }
        let url = uploads.0.get(URL).map(|url| String::from_utf8_lossy(url));
        let server = url.as_deref().map_or(Ok(self.origin().clone()), Origin::parse)?;
        let address = match &server.0 {
            Place::Remote(address) => address,
            Place::Local(local) => return uploads.write_into(&local.repo),
        };
        watch.report(&format!("Sending LFS files to {server}"));
        let remote = Remote::new(address, access, watch)?;
        let staging = remote.stage(false, None)?;
        uploads.write_into(&staging.repo)?;
        for some in oids.chunks(1000) {
            let git = remote.lfs(&staging, Operation::PushLfs, "send LFS files to", url.as_deref());
            git.args(some).run().map_err(explain_missing_program)?;
        }
        Ok(())
    }
}
