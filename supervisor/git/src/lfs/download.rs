//! Getting the objects that a checkout needs into the store.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use monitor_client::git::Operation;

use super::endpoint::download_source;
use super::{Pointer, Store, explain_missing_program};
use crate::source::{Linked, Links, Place, Remote};
use crate::{CommitId, Error, Mirror, Result, Watch};

/// For one repository during one attempt.
pub(crate) struct Downloader<'a> {
    pub(crate) store: Store,
    mirror: &'a Mirror,
    own: &'a Linked,
    /// The commit whose `.lfsconfig` counts.
    urls_from: &'a CommitId,
    links: Links<'a>,
    failure: OnceCell<String>,
}

impl<'a> Downloader<'a> {
    pub(crate) fn new(
        mirror: &'a Mirror,
        own: &'a Linked,
        urls_from: &'a CommitId,
        links: Links<'a>,
    ) -> Self {
        let store = Store::new(mirror, links.allowed);
        Self { store, mirror, own, urls_from, links, failure: OnceCell::new() }
    }

    /// Why an object is still missing.
    pub(crate) fn failure(&self) -> &str {
        self.failure.get().map_or("the server does not have them", String::as_str)
    }

    /// Gets what it can. After one failure it does not try again.
    pub(crate) fn provide<'p>(
        &self,
        pointers: impl Iterator<Item = &'p Pointer>,
        watch: &Watch,
    ) -> Result<()> {
        let mut wanted: BTreeSet<_> = pointers.filter(|pointer| !self.store.has(pointer)).collect();
        if wanted.is_empty() || self.failure.get().is_some() {
            return Ok(());
        }
        if let Some(local) = self.own.origin.local() {
            for pointer in &wanted {
                watch.check()?;
                self.store.take(pointer, &local.repo)?;
            }
            wanted.retain(|pointer| !self.store.has(pointer));
        }
        if !wanted.is_empty()
            && let Err(error) = self.download(&wanted, watch)
        {
            let _ = self.failure.set(error.into_reason()?);
        }
        Ok(())
    }

    fn download(&self, wanted: &BTreeSet<&Pointer>, watch: &Watch) -> Result<()> {
        let (source, url) =
            download_source(self.own, self.mirror, self.urls_from, self.links.allowed, watch)?;
        let store = &self.store;
        let take_all = |from| wanted.iter().try_for_each(|pointer| store.take(pointer, from));
        let address = match &source.origin.0 {
            Place::Remote(address) => address,
            Place::Local(local) => {
                take_all(&local.repo)?;
                return match wanted.iter().all(|pointer| store.has(pointer)) {
                    true => Ok(()),
                    false => Err(Error::Invalid("the repository does not hold them".into())),
                };
            }
        };
        watch.report(&format!("Fetching LFS files from {}", source.origin));
        source.reach(self.links.fetcher, |access| {
            let remote = Remote::new(address, access, watch)?;
            let staging = remote.stage(false, None)?;
            let git = staging.repo.run(Operation::Import, "list the LFS files to fetch", watch);
            git.run_with(commit_of(wanted).as_bytes())?;
            let git =
                remote.lfs(&staging, Operation::FetchLfs, "fetch LFS files from", url.as_deref());
            let fetched = git.run();
            // One object that the server lacks does not cost the others.
            wanted.iter().try_for_each(|pointer| store.take(pointer, &staging.repo))?;
            fetched.map(drop).map_err(explain_missing_program)
        })
    }
}

/// Git-lfs fetches by commit, so this is one of just these pointers, for `git fast-import`.
fn commit_of(pointers: &BTreeSet<&Pointer>) -> String {
    let file = |pointer: &&Pointer| {
        let text = pointer.text();
        format!("M 100644 inline {}\ndata {}\n{text}", pointer.oid, text.len())
    };
    let files: String = pointers.iter().map(file).collect();
    format!("commit refs/heads/wanted\ncommitter runnerd <> 0 +0000\ndata 0\n{files}")
}
