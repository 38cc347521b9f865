//! The crate through its public interface. The tests need root.

mod catalog;
mod forged;
mod import;
mod jail;
mod layers;
mod pull;
mod real_services;
mod store;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use runnerd_images::{Catalog, Entry, Error, Image, ServiceTable, Store};
use tempfile::TempDir;

/// A folder in memory: the store syncs the whole file system that it is on.
fn scratch() -> TempDir {
    tempfile::tempdir_in("/dev/shm").unwrap()
}

fn store_in(folder: &TempDir) -> Store {
    Store::new(&folder.path().join("store"))
        .unwrap()
        .with_jails(::jail::Unconfined(runnerd_images::serve_unpacking))
}

fn catalog(tables: &str, folder: &Path) -> Result<Catalog, String> {
    let tables: BTreeMap<String, ServiceTable> =
        toml::from_str(tables).map_err(|e| e.to_string())?;
    Catalog::new(&tables, folder).map_err(|e: Error| e.to_string())
}

/// Where the host has a file of an image.
fn host_path(image: &Image, path: &str) -> PathBuf {
    let beneath = |entry: &Entry| match entry {
        Entry::Bind { host, inside, .. } => {
            let rest = Path::new(path).strip_prefix(inside).ok()?;
            Some(host.iter().chain(rest).collect())
        }
        Entry::Symlink { .. } => None,
    };
    image.entries.iter().find_map(beneath).unwrap_or_else(|| panic!("no entry shows {path}"))
}

fn read(image: &Image, path: &str) -> String {
    fs::read_to_string(host_path(image, path)).unwrap()
}

/// How many names, trees and scratch folders the store of [`store_in`] has on disk.
fn census(folder: &TempDir) -> [usize; 3] {
    let count = |part| fs::read_dir(folder.path().join("store").join(part)).unwrap().count();
    ["names", "trees", "scratch"].map(count)
}

#[track_caller]
fn assert_refused<T: Debug, E: ToString>(result: Result<T, E>, words: &str) {
    let text = result.map_err(|e| e.to_string()).unwrap_err();
    assert!(text.contains(words), "{words:?} is not in: {text}");
}
