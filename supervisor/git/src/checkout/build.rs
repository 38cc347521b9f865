//! Having a jail write a commit's files, within the space that they may take.

use std::fs;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use jail::checkout::{Budget, Built, Facts, GitFiles, Job, Provide};
use jail::error::Context;
use jail::files::{as_path, join};
use jail::{Needs, Session};
use monitor_client::{Place, Role};

use super::Opening;
use crate::lfs::Downloader;
use crate::{CommitId, Error, Mirror, Result};

/// One repository's commit: the outermost one's, or a submodule's.
pub(super) struct Part<'a> {
    pub(super) mirror: &'a Mirror,
    pub(super) commit: &'a CommitId,
    /// The submodule's path, or nothing.
    pub(super) root: &'a [u8],
    pub(super) git_files: GitFiles,
    pub(super) lfs: &'a Downloader<'a>,
    /// The layers of another commit, top first, if the difference from it would do.
    pub(super) base: Option<(Vec<PathBuf>, Facts)>,
    /// What the checkout's other parts take of its limit.
    pub(super) taken: u64,
}

impl Opening<'_> {
    /// Writes a part into `layer`, which is made if need be.
    pub(super) fn build(&self, part: Part<'_>, layer: &Path) -> Result<Built> {
        let Part { mirror, commit, root, git_files, lfs, base, taken } = part;
        let (cache, work) = (&mirror.cache, mirror.cache.scratch()?);
        fs::create_dir_all(layer).context("make a folder for the checkout")?;
        // Other attempts keep the reserve or, on a disk that is short of it already, half of the rest.
        let free = cache.free_space()?;
        let kept_free = self.request.reserve.min(free / 2);
        // The size of a commit counts the files of its base, which are on the disk already.
        let room =
            (free - kept_free).saturating_add(base.as_ref().map_or(0, |(_, facts)| facts.size));
        let job = Job {
            mirror: mirror.repo.git_dir.clone(),
            commit: commit.clone(),
            rules: self.rules.clone(),
            root: root.into(),
            git_files,
            base,
            lfs_store: lfs.store.folder()?,
            budget: self.budget(commit, taken, room),
            layer: layer.into(),
            work: work.path().into(),
        };
        let base = job.base.iter().flat_map(|(layers, _)| layers.clone());
        let needs = Needs {
            role: Role::Checkout,
            read: [mirror.repo.objects(), job.lfs_store.clone()].into_iter().chain(base).collect(),
            write: vec![job.layer.clone(), job.work.clone()],
            descriptors: Vec::new(),
        };
        // Attributes can make a file larger than its blob, and other attempts write too.
        let check = || match cache.free_space()? < kept_free / 2 {
            true => Err(Error::Invalid(no_room(commit, free - kept_free))),
            false => self.watch.check(),
        };
        let action = format!("check out commit {commit}");
        let built: Built = Session::start(self.request.jails, &needs, &action, &check)?
            .run(&job, |Provide(pointers), _| {
                lfs.provide(pointers.iter(), self.watch).map(|()| true)
            })?;
        if built.facts.commit != *commit || (built.is_delta && job.base.is_none()) {
            return Err(Error::Failed(format!("the jail did not {action}")));
        }
        link_lfs_objects(&built, lfs, layer, root).context(action).map(|()| built)
    }

    fn budget(&self, commit: &CommitId, taken: u64, room: u64) -> Budget {
        let limit = self.request.max_bytes;
        match limit.saturating_sub(taken) {
            bytes if bytes <= room => Budget {
                bytes,
                exceeded: format!(
                    "the files of commit {commit} would pass limits.checkout, {}; check the commit, \
                     or have the operator raise the limit",
                    ByteSize(limit)
                ),
            },
            _ => Budget { bytes: room, exceeded: no_room(commit, room) },
        }
    }
}

fn no_room(commit: &CommitId, room: u64) -> String {
    format!(
        "the files of commit {commit} do not fit in the {} of free space that the state directory \
         can spare; check the commit, or make room",
        ByteSize(room)
    )
}

/// Lets the agent's git-lfs write such files again.
fn link_lfs_objects(
    built: &Built,
    lfs: &Downloader,
    layer: &Path,
    root: &[u8],
) -> std::io::Result<()> {
    built.filled.iter().try_for_each(|pointer| {
        let folder =
            as_path(&join(root, b".git")).join(pointer.path_in_git_dir()).with_file_name("");
        let folder = folder.as_os_str().as_encoded_bytes();
        Place::State(layer).link(folder, vec![lfs.store.path(pointer)])
    })
}
