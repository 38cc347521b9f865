//! Putting the content of LFS files in the place of their pointers.

use std::fs::File;
use std::io;

use policy::RepoPath;
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use super::Facts;
use super::build::Builder;
use crate::error::Context;
use crate::files::{self, join};
use crate::lfs::{self, Downloader, Pointer};
use crate::view::View;
use crate::{FileRead, Result, Watch};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LargeFile {
    pub(crate) path: Vec<u8>,
    pub(crate) pointer: Pointer,
}

impl Builder<'_> {
    /// Fills the LFS files among `paths` whose objects can be had, and adds the others to the facts.
    pub(super) fn fill_lfs_files(
        &self,
        paths: &[&[u8]],
        facts: &mut Facts,
    ) -> Result<Vec<LargeFile>> {
        if !facts.lfs || paths.is_empty() {
            return Ok(Vec::new());
        }
        let action = "fill the LFS files";
        let top = File::open(&self.tree).context(action)?;
        let (view, mut all) = (View::of(&top).context(action)?, Vec::new());
        for (path, filter) in paths.iter().zip(self.git().filters(&["--cached"], paths)?) {
            if filter == lfs::FILTER
                && let FileRead::Bytes(text) =
                    view.read_file(path, Pointer::MAX_BYTES).context(action)?
            {
                all.extend(
                    Pointer::parse(&text).map(|pointer| LargeFile { path: path.to_vec(), pointer }),
                );
            }
        }
        self.lfs.provide(all.iter().map(|file| &file.pointer), self.watch)?;
        let (filled, missing): (Vec<_>, _) =
            all.into_iter().partition(|file| self.lfs.store.has(&file.pointer));
        for LargeFile { path, pointer } in &filled {
            self.watch.check()?;
            let target =
                files::open_beneath(&top, path, OFlags::WRONLY | OFlags::TRUNC).context(action)?;
            File::open(self.lfs.store.path(pointer))
                .and_then(|mut object| io::copy(&mut object, &mut File::from(target)))
                .context(action)?;
        }
        facts.lfs_missing.extend(missing);
        Ok(filled)
    }

    /// Lets the agent's git-lfs write such a file again. The links stay root's, so this comes after the lock.
    pub(super) fn link_lfs_objects(&self, filled: &[LargeFile]) -> io::Result<()> {
        filled.iter().try_for_each(|LargeFile { pointer, .. }| {
            let place = self.tree.join(".git").join(pointer.path_in_git_dir());
            if place.exists() { Ok(()) } else { files::link(&self.lfs.store.path(pointer), &place) }
        })
    }
}

/// Tries again for what a cached layer lacks. If any has arrived, that layer is no longer found.
pub(super) fn has_arrived(lfs: &Downloader, missing: &[LargeFile], watch: &Watch) -> Result<bool> {
    lfs.provide(missing.iter().map(|file| &file.pointer), watch)?;
    let arrived = missing.iter().any(|file| lfs.store.has(&file.pointer));
    arrived.then(|| lfs.store.revise()).transpose().map(|_| arrived)
}

/// For the receipt. `root` is the path of the submodule that the files are in.
pub(super) fn notice(lfs: &Downloader, root: &[u8], missing: &[LargeFile]) -> Option<String> {
    let first = RepoPath::new(join(root, &missing.first()?.path));
    let more = Some(missing.len() - 1).filter(|more| *more > 0);
    let more = more.map(|more| format!(" and {more} more")).unwrap_or_default();
    Some(format!("Git LFS files were left as pointers ({first}{more}): {}", lfs.failure()))
}
