//! What is particular to the SQLite file.

use std::os::unix::fs::PermissionsExt;

use evidence::DataKey;
use runnerd_store::{Error, Memory, Store};
use rusqlite::Connection;
use serde_json::json;

use crate::memory::memory;
use crate::place::{Place, repo};

#[test]
fn a_ciphertext_moved_to_another_repository_does_not_open() {
    let place = Place::sqlite();
    let store = place.open();
    for name in ["first", "second"] {
        store
            .memories()
            .write(&repo(name), &Memory::default(), &memory(json!({ name: "x" })), "att")
            .unwrap();
    }
    let copy = "UPDATE records SET value = (SELECT value FROM records WHERE kind = 'memory' ORDER BY revision)
        WHERE kind = 'memory'";
    Connection::open(place.path().join("runnerd.db")).unwrap().execute(copy, []).unwrap();
    assert_eq!(store.memories().get(&repo("first").id).unwrap().entries().len(), 1);
    assert!(
        store
            .memories()
            .get(&repo("second").id)
            .unwrap_err()
            .to_string()
            .contains("cannot decrypt")
    );
    assert!(store.memories().delete(&repo("second").id, "root").unwrap());
}

#[test]
fn the_file_is_private_and_one_from_a_later_version_is_refused() {
    let place = Place::sqlite();
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| place.open()))));
    let path = place.path().join("runnerd.db");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    Connection::open(path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let opened = Store::open(place.path(), DataKey::from_bytes(&[7; 32]), place.audit_log());
    assert!(matches!(opened, Err(Error::NewerVersion { found: 99, .. })));
}
