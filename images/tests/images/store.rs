//! Names, leases and sharing.

use std::{fs, thread};

use runnerd_images::Error;

use crate::forged::Forged;
use crate::forged::Item::File;
use crate::{assert_refused, census, read, scratch, store_in};

fn note(text: &str) -> Forged {
    Forged::of(&[&[File("note", text)]])
}

#[test]
fn names_share_files_until_the_last_is_removed() {
    let folder = scratch();
    let store = store_in(&folder);
    let names = ["example.test:5000/team/app:1", "short"];
    names.iter().for_each(|name| drop(note("text").add(&store, name).unwrap()));
    assert_eq!(store.list().unwrap().iter().map(|i| &i.name).collect::<Vec<_>>(), names);
    assert_eq!(census(&folder), [2, 1, 0]);
    store.remove(names[0]).unwrap();
    assert_refused(store.open(names[0]), "there is no image");
    assert_refused(store.remove(names[0]), "there is no image");
    assert_eq!(read(&store.open(names[1]).unwrap(), "/note"), "text");
    store.remove(names[1]).unwrap();
    assert_eq!(census(&folder), [0; 3]);
}

#[test]
fn a_name_cannot_be_a_path_or_the_hosts() {
    let folder = scratch();
    for name in ["", "../app", "/app", "-app", "a b", "a+b", "a\n", &"a".repeat(256)] {
        assert_refused(note("").add(&store_in(&folder), name), "cannot name an image");
    }
    assert_refused(note("").add(&store_in(&folder), "host"), "kept for the host");
    note("").add(&store_in(&folder), &"a".repeat(255)).unwrap();
}

#[test]
fn an_open_image_outlives_removal_and_replacement() {
    let folder = scratch();
    let store = store_in(&folder);
    let old = note("old").add(&store, "app").unwrap();
    assert!(matches!(store.remove("app"), Err(Error::InUse(_))));
    let new = note("new").add(&store, "app").unwrap();
    store.sweep().unwrap();
    assert_eq!([read(&old, "/note"), read(&new, "/note")], ["old", "new"]);
    drop(old);
    store.sweep().unwrap();
    assert_eq!(census(&folder), [1, 1, 0]);
}

#[test]
fn a_failed_replacement_keeps_the_old_image() {
    let folder = scratch();
    let store = store_in(&folder);
    note("old").add(&store, "app").unwrap();
    assert_refused(
        Forged::of(&[&[File("note", "new"), File("..", "")]]).add(&store, "app"),
        "`..`",
    );
    assert_eq!(read(&store.open("app").unwrap(), "/note"), "old");
}

#[test]
fn opening_counts_as_use_and_listing_does_not() {
    let folder = scratch();
    let store = store_in(&folder);
    let added = store.import(note("").path(), "app", &mut |_| {}).unwrap();
    assert_eq!(store.list().unwrap(), std::slice::from_ref(&added));
    store.open("app").unwrap();
    assert!(store.list().unwrap()[0].last_used > added.last_used);
}

#[test]
fn a_sweep_takes_what_a_crash_left_and_spares_work_in_progress() {
    let folder = scratch();
    let store = store_in(&folder);
    fs::create_dir_all(folder.path().join("store/scratch/crashed/contents/tree/rootfs")).unwrap();
    store.import(note("text").path(), "app", &mut |_| store.sweep().unwrap()).unwrap();
    assert_eq!(read(&store.open("app").unwrap(), "/note"), "text");
    assert_eq!(census(&folder), [1, 1, 0]);
}

/// The locks are on open files, so these threads contend just as processes do.
#[test]
fn many_users_at_once_see_only_whole_images() {
    let folder = scratch();
    let churn = |text: &str| {
        let (store, layout) = (store_in(&folder), note(text));
        for _ in 0..50 {
            match layout.add(&store, "app") {
                Ok(image) => assert!(["one", "two"].contains(&read(&image, "/note").as_str())),
                Err(error) => assert!(matches!(error, Error::NoSuchImage(_)), "{error}"),
            }
            store.list().unwrap();
            let removed = store.remove("app");
            let expected = matches!(removed, Ok(()) | Err(Error::InUse(_) | Error::NoSuchImage(_)));
            assert!(expected, "{removed:?}");
        }
    };
    thread::scope(|scope| {
        ["one", "two", "one", "two"].map(|text| scope.spawn(move || churn(text))).len()
    });
    note("one").add(&store_in(&folder), "app").unwrap();
    assert_eq!(census(&folder), [1, 1, 0]);
}
