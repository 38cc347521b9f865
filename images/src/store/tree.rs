//! One unpacked image on disk.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::lock::Lock;
use crate::digest::Digest;
use crate::error::{At, Error, Result};
use crate::image::{Entry, children};

pub(crate) const ROOTFS: &str = "rootfs";
const RECORD: &str = "image.json";
const VERSION: u32 = 1;

/// Folders that the sandbox adds to, so that they are shown child by child.
pub(crate) const SHARED_FOLDERS: &[&str] = &["etc", "home", "var"];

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
    "etc/nsswitch.conf",
    "etc/passwd",
    "etc/resolv.conf",
    "home/agent",
    "var/tmp",
];

/// What is known of an image besides its files. The file's time is the image's last use.
#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Record {
    version: u32,
    pub(crate) digest: Digest,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) bytes: u64,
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
        if record.version != VERSION {
            return Err(Error::Invalid(format!(
                "{path:?} has format {}, not {VERSION}; remove the image and add it again",
                record.version
            )));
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

/// What a sandbox shows of the files under `rootfs`.
pub(crate) fn entries(rootfs: &Path) -> Result<Vec<Entry>> {
    let mut paths = Vec::new();
    for top in children(rootfs)? {
        if SHARED_FOLDERS.iter().any(|shared| top == Path::new(shared)) {
            paths.extend(children(&rootfs.join(&top))?.iter().map(|child| top.join(child)));
        } else {
            paths.push(top);
        }
    }
    paths.retain(|path| !LEFT_OUT.iter().any(|out| path.as_os_str() == *out));
    paths.iter().filter_map(|path| Entry::of(rootfs, path).transpose()).collect()
}
