//! The crate through its public interface. The tests need root.

mod catalog;
mod jail;
mod real_services;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::Path;

use runnerd_images::{Catalog, Error, ServiceTable, Store};
use tempfile::TempDir;

/// A folder in memory: the store syncs the whole file system that it is on.
fn scratch() -> TempDir {
    tempfile::tempdir_in("/dev/shm").unwrap()
}

fn store_in(folder: &TempDir) -> Store {
    Store::new(&folder.path().join("store")).unwrap()
}

fn catalog(tables: &str, folder: &Path) -> Result<Catalog, String> {
    let tables: BTreeMap<String, ServiceTable> =
        toml::from_str(tables).map_err(|e| e.to_string())?;
    Catalog::new(&tables, folder).map_err(|e: Error| e.to_string())
}

#[track_caller]
fn assert_refused<T: Debug, E: ToString>(result: Result<T, E>, words: &str) {
    let text = result.map_err(|e| e.to_string()).unwrap_err();
    assert!(text.contains(words), "{words:?} is not in: {text}");
}
