//! A root file system as data.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{At, Result};

pub(crate) const DEFAULT_PATH: &str =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// What a sandbox puts on its empty root.
///
/// It leaves out what the sandbox makes itself: `/proc`, `/dev`, `/sys`, `/tmp`, `/var/tmp`,
/// `/run`, `/repo`, `/home/agent`, and the account, host name, machine id and git files of `/etc`.
#[derive(Debug, Clone)]
pub struct Image {
    /// `host`, or the name in the store.
    pub name: String,
    /// `sha256:…`; none for the host.
    pub digest: Option<String>,
    /// Default variables, always with `PATH`.
    pub env: BTreeMap<String, String>,
    /// No entry lies beneath another. The sandbox makes their parent folders.
    pub entries: Vec<Entry>,
    /// The folder that holds all its files, if it may be written to through an overlay. The host
    /// image, and one that was stored without its modes, are read-only.
    pub overlay_base: Option<PathBuf>,
    /// Its `Cmd`, `User` and the like, as its configuration has them. An older image has none.
    pub runtime: serde_json::Map<String, serde_json::Value>,
    /// The greatest uid or gid that owns one of its files, if that is past the agent's.
    pub last_owner: u32,
    /// A stored image's folder, and the lock that keeps it until this value and its clones are dropped.
    pub(crate) lease: Option<(PathBuf, Arc<dyn Debug + Send + Sync>)>,
}

impl Image {
    /// The folder that holds a stored image's files.
    pub fn folder(&self) -> Option<&Path> {
        self.lease.as_ref().map(|(folder, _)| folder.as_path())
    }
}

/// One thing in a root file system. `inside` is absolute.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Entry {
    /// A folder or a regular file.
    Bind { host: PathBuf, inside: PathBuf, is_dir: bool },
    /// A symbolic link. Its target means something only inside the sandbox.
    Symlink { inside: PathBuf, target: PathBuf },
}

impl Entry {
    /// Where the sandbox sees it.
    pub fn inside(&self) -> &Path {
        match self {
            Self::Bind { inside, .. } | Self::Symlink { inside, .. } => inside,
        }
    }

    /// The entry that shows `root/relative` at `/relative`; none if it is absent or special.
    ///
    /// A link stays a link: binding it would show whatever it names on the host.
    pub(crate) fn of(root: &Path, relative: &Path) -> Result<Option<Self>> {
        let (host, inside) = (root.join(relative), Path::new("/").join(relative));
        let kind = match fs::symlink_metadata(&host) {
            Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(None);
            }
            found => found.at("inspect", &host)?.file_type(),
        };
        if kind.is_symlink() {
            let target = fs::read_link(&host).at("read the link", &host)?;
            return Ok(Some(Self::Symlink { inside, target }));
        }
        let is_dir = kind.is_dir();
        Ok((is_dir || kind.is_file()).then_some(Self::Bind { host, inside, is_dir }))
    }
}

/// The names in a folder, sorted.
pub(crate) fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let names = fs::read_dir(folder).at("list", folder)?.map(|child| Ok(child?.file_name().into()));
    let mut names = names.collect::<std::io::Result<Vec<PathBuf>>>().at("list", folder)?;
    names.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(names)
}
