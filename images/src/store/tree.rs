//! One unpacked image on disk.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use monitor_client::{AGENT_ID, LAST_WIDE_ID};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::lock::Lock;
use crate::digest::Digest;
use crate::error::{At, Result, refuse};
use crate::image::{Entry, children};

pub(super) const ROOTFS: &str = "rootfs";
const RECORD: &str = "image.json";
/// Version 1 kept no write permission, and its folder is named by the digest alone.
const VERSION: u32 = 2;
const MAX_MOUNTS: usize = 1024;

/// Folders that the sandbox adds to, so that they are shown child by child.
pub const SHARED_FOLDERS: &[&str] = &["etc", "home", "var"];

/// What the sandbox makes itself.
const LEFT_OUT: &[&str] = &[
    "dev",
    "proc",
    "repo",
    "run",
    "sys",
    "tmp",
    "etc/gitconfig",
    "etc/group",
    "etc/hostname",
    "etc/hosts",
    "etc/machine-id",
    "etc/nsswitch.conf",
    "etc/passwd",
    "etc/resolv.conf",
    "home/agent",
    "var/tmp",
];

/// The `config` of an image's configuration.
pub(crate) type Runtime = serde_json::Map<String, serde_json::Value>;

/// What is known of an image besides its files. The file's time is the image's last use.
#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Record {
    version: u32,
    pub(super) digest: Digest,
    pub(super) env: BTreeMap<String, String>,
    pub(super) bytes: u64,
    #[serde(default)]
    pub(super) runtime: Runtime,
    #[serde(default)]
    pub(super) last_owner: u32,
}

impl Record {
    pub(super) fn has_modes(&self) -> bool {
        self.version > 1
    }
}

pub(super) fn folder_name(digest: Digest) -> String {
    format!("{}-v{VERSION}", digest.hex())
}

/// An unpacked image, which is not removed while this value lives.
#[derive(Debug)]
pub(crate) struct Tree {
    folder: PathBuf,
    _lease: Lock,
}

impl Tree {
    pub(super) fn lease(folder: PathBuf) -> Result<Self> {
        Ok(Self { _lease: Lock::shared(&folder)?, folder })
    }

    pub(crate) fn rootfs(&self) -> PathBuf {
        self.folder.join(ROOTFS)
    }

    pub(super) fn record(&self) -> Result<Record> {
        let path = self.folder.join(RECORD);
        let bytes = fs::read(&path).at("read", &path)?;
        let record: Record = serde_json::from_slice(&bytes).at("parse", &path)?;
        if record.version > VERSION {
            refuse!("{path:?} has format {}, which is newer; upgrade runnerd", record.version);
        }
        Ok(record)
    }

    pub(super) fn last_used(&self) -> Result<SystemTime> {
        let path = self.folder.join(RECORD);
        fs::metadata(&path).and_then(|file| file.modified()).at("inspect", &path)
    }

    pub(super) fn mark_used(&self) -> Result<()> {
        let path = self.folder.join(RECORD);
        File::open(&path).and_then(|file| file.set_modified(SystemTime::now())).at("touch", &path)
    }
}

/// Makes a tree in the new `folder`, with the files that `fill` puts in its root.
pub(super) fn build(
    folder: &Path,
    digest: Digest,
    (env, runtime): (BTreeMap<String, String>, Runtime),
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let (rootfs, path) = (folder.join(ROOTFS), folder.join(RECORD));
    fs::create_dir_all(&rootfs).at("make", &rootfs)?;
    fill(&rootfs)?;
    // The sandbox writes into these while the host's root is still in reach of a link.
    for shared in SHARED_FOLDERS {
        if rootfs.join(shared).symlink_metadata().is_ok_and(|found| !found.is_dir()) {
            refuse!("its /{shared} is a link or a file; it must be a folder");
        }
    }
    if entries(&rootfs)?.len() > MAX_MOUNTS {
        refuse!("it is past the limit of {MAX_MOUNTS} names directly in /, /etc, /home and /var");
    }
    let (bytes, last_owner) = measure(&rootfs)?;
    let record = Record { version: VERSION, digest, env, bytes, runtime, last_owner };
    let file = File::create(&path).at("make", &path)?;
    serde_json::to_writer(&file, &record).at("write", &path)?;
    // After a power cut, a name must not lead to files that never reached the disk.
    rustix::fs::syncfs(&file).at("sync", folder)
}

/// The disk space that it takes, and its greatest uid or gid past the agent's.
fn measure(rootfs: &Path) -> Result<(u64, u32)> {
    let (mut bytes, mut last_owner) = (0, 0);
    for entry in WalkDir::new(rootfs) {
        let found = entry.and_then(|entry| entry.metadata()).at("measure", rootfs)?;
        bytes += found.blocks() * 512 / if found.is_dir() { 1 } else { found.nlink().max(1) };
        // The supervisor sees the lower ids in a range of its own, and these as they are.
        let high = [found.uid(), found.gid()]
            .into_iter()
            .filter(|id| (AGENT_ID + 1..LAST_WIDE_ID).contains(id));
        last_owner = high.fold(last_owner, u32::max);
    }
    Ok((bytes, last_owner))
}

/// Whether a sandbox shows this path of an image as one of its entries.
pub fn is_entry(path: &Path) -> bool {
    let is = |list: &[&str], path: &Path| list.iter().any(|name| path.as_os_str() == *name);
    !is(SHARED_FOLDERS, path) && !is(LEFT_OUT, path)
}

/// What a sandbox shows of the files under `rootfs`.
pub(super) fn entries(rootfs: &Path) -> Result<Vec<Entry>> {
    let mut paths = Vec::new();
    for top in children(rootfs)? {
        if SHARED_FOLDERS.iter().any(|shared| top == Path::new(shared)) {
            paths.extend(children(&rootfs.join(&top))?.iter().map(|child| top.join(child)));
        } else {
            paths.push(top);
        }
    }
    paths.retain(|path| is_entry(path));
    paths.iter().filter_map(|path| Entry::of(rootfs, path).transpose()).collect()
}
