//! The bottom layer: every submodule's files, each with a `.git` of its own.
//!
//! The layers above have an empty folder at each submodule's place, through which these show.

use std::path::Path;

use bstr::ByteSlice;
use jail::checkout::{Built, LargeFile};
use jail::files::{digest, join};
use monitor_client::Place;
use policy::RepoPath;

use super::build::Part;
use super::git_files::{self, Clone};
use super::{Opening, TREE, lfs};
use crate::entries::Lease;
use crate::lfs::Downloader;
use crate::source::{CloneRefs, Submodule, Submodules};
use crate::{Error, Result};

/// Submodules that a receipt names with their reason.
const NAMED: usize = 10;

impl Opening<'_> {
    /// The layer, unless there is no submodule, and a digest of what it holds. `taken` is the size of
    /// the outermost repository's files.
    pub(super) fn submodule_layer(
        &self,
        all: &Submodules,
        taken: u64,
        notices: &mut Vec<String>,
    ) -> Result<Option<(Lease, String)>> {
        let empty = |(path, why): &(RepoPath, String)| {
            format!("The submodule {path} was left empty: {why}")
        };
        notices.extend(all.missing.iter().take(NAMED).map(empty));
        if let more @ 1.. = all.missing.len().saturating_sub(NAMED) {
            notices.push(format!("{more} more submodules were left empty."));
        }
        if all.found.is_empty() {
            return Ok(None);
        }
        let downloaders: Vec<_> = all
            .found
            .iter()
            .map(|one| Downloader::new(&one.mirror, &one.linked, &one.commit, self.links))
            .collect();
        loop {
            let content = digest(all.found.iter().zip(&downloaders).map(|(one, lfs)| {
                let (mirror, revision) = (one.mirror.repo.git_dir.display(), lfs.store.revision());
                format!("{:?} {} {mirror} {} {revision}", one.path.as_bstr(), one.commit, one.url)
            }));
            let name = self.entries.name(&[&self.family, &content]);
            let build =
                |entry: &Path| self.build_submodules(all, &downloaders, taken, entry, notices);
            let (lease, missing) = self.entries.lease_or_build(&name, self.watch, build)?;
            let mut arrived = false;
            for (lfs, missing) in downloaders.iter().zip(&missing) {
                arrived |= lfs::has_arrived(lfs, missing, self.watch)?;
            }
            if !arrived {
                let each = all.found.iter().zip(&downloaders).zip(&missing);
                notices.extend(
                    each.filter_map(|((one, lfs), missing)| lfs::notice(lfs, &one.path, missing)),
                );
                return Ok(Some((lease, content)));
            }
        }
    }

    /// Gives the layer's size, and the LFS files that each submodule lacks.
    fn build_submodules(
        &self,
        all: &Submodules,
        downloaders: &[Downloader],
        mut taken: u64,
        entry: &Path,
        notices: &mut Vec<String>,
    ) -> Result<(u64, Vec<Vec<LargeFile>>)> {
        let (mut total, mut missing) = (0, Vec::new());
        for (one, lfs) in all.found.iter().zip(downloaders) {
            let path = RepoPath::new(one.path.clone());
            self.watch.report(&format!("Checking out the submodule {path}"));
            // Its commit is at hand, and an origin that has gone away must not cost the attempt that.
            let refs = one.refs(self.links, self.watch).or_else(|error| {
                notices.push(format!("The submodule {path} has no tags: {}", error.into_reason()?));
                Ok(CloneRefs::default())
            })?;
            let built = self.build_submodule(one, &refs, all, lfs, taken, &entry.join(TREE));
            let Built { facts, bytes, .. } = built.map_err(|error| match error {
                Error::Invalid(why) => Error::Invalid(format!("in the submodule {path}: {why}")),
                other => other,
            })?;
            (total, taken) = (bytes.saturating_add(total), facts.size.saturating_add(taken));
            missing.push(facts.lfs_missing);
        }
        Ok((total, missing))
    }

    /// A submodule comes after the one that it is in, which has left an empty folder for it.
    fn build_submodule(
        &self,
        one: &Submodule,
        refs: &CloneRefs,
        all: &Submodules,
        lfs: &Downloader,
        taken: u64,
        layer: &Path,
    ) -> Result<Built> {
        let Submodule { path, url, commit, mirror, .. } = one;
        let submodules = all.found.iter().filter(|inner| inner.parent == *path).collect();
        let clone =
            Clone { commit, url, refs, shallow: &mirror.repo.shallow()?, submodules, lfs: true };
        let git_files = git_files::detached(&clone);
        let built = self
            .build(Part { mirror, commit, root: path, git_files, lfs, base: None, taken }, layer)?;
        let _lock = mirror.lock(self.watch)?;
        mirror.link_packs(Place::State(layer), &join(path, b".git/objects/pack")).map(|()| built)
    }
}
