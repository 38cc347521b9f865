//! The bottom layer: every submodule's files, each with a `.git` of its own.
//!
//! The layers above have an empty folder at each submodule's place, through which these show.

use std::fs;
use std::path::Path;

use bstr::ByteSlice;
use policy::RepoPath;

use super::build::Builder;
use super::git_files::{Clone, GitFiles};
use super::lfs::{self, LargeFile};
use super::{Opening, TREE};
use crate::cache::Lease;
use crate::error::Context;
use crate::files::{as_path, digest};
use crate::git::Repo;
use crate::lfs::Downloader;
use crate::source::{CloneRefs, Submodule, Submodules};
use crate::{Error, Result};

/// Submodules that a receipt names with their reason.
const NAMED: usize = 10;

impl Opening<'_> {
    /// The layer, unless there is no submodule, and a digest of what it holds.
    pub(super) fn submodule_layer(
        &self,
        all: &Submodules,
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
            let build = |entry: &Path| self.build_submodules(all, &downloaders, entry, notices);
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
            let (bytes, lacking) =
                self.build_submodule(one, &refs, all, lfs, entry).map_err(|error| match error {
                    Error::Invalid(why) => {
                        Error::Invalid(format!("in the submodule {path}: {why}"))
                    }
                    other => other,
                })?;
            total += bytes;
            missing.push(lacking);
        }
        Ok((total, missing))
    }

    /// A submodule comes after the one that it is in, whose checkout has refused any link in its path.
    fn build_submodule(
        &self,
        one: &Submodule,
        refs: &CloneRefs,
        all: &Submodules,
        lfs: &Downloader,
        entry: &Path,
    ) -> Result<(u64, Vec<LargeFile>)> {
        let Submodule { path, url, commit, mirror, .. } = one;
        let submodules = all.found.iter().filter(|inner| inner.parent == *path).collect();
        let clone =
            Clone { commit, url, refs, shallow: &mirror.repo.shallow()?, submodules, lfs: true };
        let tree = entry.join(TREE).join(as_path(path));
        fs::create_dir_all(&tree).context("make a folder for a submodule")?;
        let git_dir = Repo::at(&tree.join(".git"));
        let builder = Builder {
            mirror,
            commit,
            policy: self.policy,
            root: path,
            git_files: GitFiles::detached(&clone),
            lfs,
            tree,
            index: entry.join("index"),
            watch: self.watch,
        };
        let (facts, bytes) = builder.full()?;
        let _lock = mirror.lock(self.watch)?;
        mirror.link_packs(&git_dir)?;
        Ok((bytes, facts.lfs_missing))
    }
}
