//! The LFS files that a cached layer has only as pointers.

use jail::checkout::LargeFile;
use jail::files::join;
use policy::RepoPath;

use crate::lfs::Downloader;
use crate::{Result, Watch};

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
