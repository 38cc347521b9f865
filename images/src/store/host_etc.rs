//! Keeping copies of the host's `/etc` between attempts, so that it costs each of them one mount.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::lock::Lock;
use super::{HOST, Store, TREES, Tree};
use crate::digest::Digest;
use crate::error::{At, Result};
use crate::host::etc::{self, EtcOptions, Sources};
use crate::image::children;

const SOURCES: &str = "sources.json";
/// Raise it when the rules for what is copied change.
const VERSION: u32 = 1;

/// A folder for a sandbox to show, read-only, at `/etc`. It stays while this value lives.
#[derive(Debug)]
pub struct HostEtc(Tree);

impl HostEtc {
    pub fn path(&self) -> PathBuf {
        self.0.rootfs().join("etc")
    }
}

impl Store {
    /// The host image's `/etc`. It is copied again when the host's has changed.
    pub fn host_etc(&self, options: &EtcOptions) -> Result<HostEtc> {
        // Shown paths differ from one attempt to the next, and few of them matter to a link.
        let mut own = EtcOptions { shown: Vec::new(), ..options.clone() };
        let (plain, sources) = self.copy_of_etc(&own)?;
        let matters = |shown: &&PathBuf| {
            sources.missing.iter().any(|path| path.starts_with(shown) || shown.starts_with(path))
        };
        own.shown = options.shown.iter().filter(matters).cloned().collect();
        if own.shown.is_empty() { Ok(plain) } else { Ok(self.copy_of_etc(&own)?.0) }
    }

    fn copy_of_etc(&self, options: &EtcOptions) -> Result<(HostEtc, Sources)> {
        let folder = self.folder.join(HOST);
        let key = (VERSION, env!("CARGO_PKG_VERSION"), options);
        let key = Digest::of(&serde_json::to_vec(&key).at("name a copy in", &folder)?).hex();
        let link = folder.join(key);
        if let Some(current) = self.if_current(&link)? {
            return Ok(current);
        }
        let _copying = Lock::exclusive(&folder)?;
        if let Some(current) = self.if_current(&link)? {
            return Ok(current);
        }
        self.with_scratch(|scratch| {
            let draft = scratch.join("tree");
            let sources = etc::copy(Path::new("/"), &draft.join(super::tree::ROOTFS), options)?;
            let path = draft.join(SOURCES);
            let record = serde_json::to_vec(&sources).at("write", &path)?;
            fs::write(&path, record).at("write", &path)?;
            for other in self.host_links()? {
                if other == link || self.if_current(&other)?.is_none() {
                    let _store = Lock::exclusive(&self.folder)?;
                    fs::remove_file(&other).at("remove", &other)?;
                }
            }
            let _store = Lock::exclusive(&self.folder)?;
            let trees = self.folder.join(TREES);
            let place = tempfile::TempDir::with_prefix_in("host-", &trees);
            let place = place.at("make a folder in", &trees)?.keep();
            fs::rename(&draft, &place).at("make", &place)?;
            let target = Path::new("..").join(TREES).join(place.file_name().unwrap_or_default());
            symlink(target, &link).at("make", &link)?;
            Ok((HostEtc(Tree::lease(place)?), sources))
        })
    }

    /// A copy that is absent, unreadable or stale is made again.
    fn if_current(&self, link: &Path) -> Result<Option<(HostEtc, Sources)>> {
        let tree = {
            let _store = Lock::shared(&self.folder)?;
            self.target_of(link).ok().and_then(|tree| Tree::lease(tree).ok())
        };
        let current = |tree: Tree| {
            let record = fs::read(tree.rootfs().with_file_name(SOURCES)).ok()?;
            let sources: Sources = serde_json::from_slice(&record).ok()?;
            sources.are_unchanged(Path::new("/")).then_some((HostEtc(tree), sources))
        };
        Ok(tree.and_then(current))
    }

    pub(super) fn host_links(&self) -> Result<Vec<PathBuf>> {
        let folder = self.folder.join(HOST);
        let paths = children(&folder)?.into_iter().map(|name| folder.join(name));
        Ok(paths.filter(|path| path.is_symlink()).collect())
    }
}
