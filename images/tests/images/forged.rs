//! Images written byte by byte, for what real tools do not produce.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use runnerd_images::{Image, Result, Store};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};
use tempfile::TempDir;

pub(crate) const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
pub(crate) const MODIFIED: u64 = 1_700_000_000;

/// One entry of a layer: a path, then contents, a link's target or a mode.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Item<'a> {
    File(&'a str, &'a str),
    Folder(&'a str),
    Symlink(&'a str, &'a str),
    HardLink(&'a str, &'a str),
    Other(&'a str, EntryType, u32),
}

pub(crate) fn tar(items: &[Item]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for item in items {
        let (path, kind, mode, contents, target) = match *item {
            Item::File(path, contents) => (path, EntryType::Regular, 0o600, contents, ""),
            Item::Folder(path) => (path, EntryType::Directory, 0o700, "", ""),
            Item::Symlink(path, target) => (path, EntryType::Symlink, 0o777, "", target),
            Item::HardLink(path, target) => (path, EntryType::Link, 0o600, "", target),
            Item::Other(path, kind, mode) => (path, kind, mode, "", ""),
        };
        // The builder's own way to set a path refuses `..` and a leading slash.
        let long_name = header(EntryType::GNULongName, 0, path.len(), "");
        builder.append(&long_name, path.as_bytes()).unwrap();
        builder.append(&header(kind, mode, contents.len(), target), contents.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn header(kind: EntryType, mode: u32, size: usize, target: &str) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(1000);
    header.set_gid(1000);
    header.set_mtime(MODIFIED);
    header.set_link_name_literal(target).unwrap();
    header.set_cksum();
    header
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub(crate) fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

pub(crate) fn config(tars: &[Vec<u8>]) -> Value {
    let diff_ids: Vec<_> = tars.iter().map(|tar| digest(tar)).collect();
    json!({ "os": "linux", "architecture": ARCHITECTURE, "rootfs": { "diff_ids": diff_ids } })
}

pub(crate) fn for_platform(mut descriptor: Value, architecture: &str, variant: &str) -> Value {
    descriptor["platform"] =
        json!({ "os": "linux", "architecture": architecture, "variant": variant });
    descriptor
}

/// An OCI layout.
pub(crate) struct Forged(TempDir);

impl Forged {
    pub(crate) fn new() -> Self {
        let folder = crate::scratch();
        fs::create_dir_all(folder.path().join("blobs/sha256")).unwrap();
        Self(folder)
    }

    pub(crate) fn of(layers: &[&[Item]]) -> Self {
        let tars: Vec<_> = layers.iter().map(|items| tar(items)).collect();
        Self::with(&config(&tars), &tars)
    }

    pub(crate) fn with(config: &Value, blobs: &[Vec<u8>]) -> Self {
        let layout = Self::new();
        layout.index(&[layout.manifest(config, blobs)]);
        layout
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn blob_path(&self, digest: &str) -> PathBuf {
        self.path().join("blobs").join(digest.replace(':', "/"))
    }

    /// Stores a blob and returns its descriptor.
    pub(crate) fn blob(&self, bytes: impl AsRef<[u8]>) -> Value {
        let bytes = bytes.as_ref();
        fs::write(self.blob_path(&digest(bytes)), bytes).unwrap();
        json!({ "digest": digest(bytes), "size": bytes.len() })
    }

    pub(crate) fn manifest(&self, config: &Value, blobs: &[Vec<u8>]) -> Value {
        let layers: Vec<_> = blobs.iter().map(|blob| self.blob(blob)).collect();
        self.blob(json!({ "config": self.blob(config.to_string()), "layers": layers }).to_string())
    }

    /// The manifest of an image whose only file is `/note`.
    pub(crate) fn note(&self, text: &str) -> Value {
        let tars = [tar(&[Item::File("note", text)])];
        self.manifest(&config(&tars), &tars)
    }

    pub(crate) fn index(&self, manifests: &[Value]) {
        let index = json!({ "manifests": manifests });
        fs::write(self.path().join("index.json"), index.to_string()).unwrap();
    }

    /// Imports and opens it.
    pub(crate) fn add(&self, store: &Store, name: &str) -> Result<Image> {
        store.import(self.path(), name, &mut |_| {})?;
        store.open(name)
    }
}
