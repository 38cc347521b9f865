//! What layers add up to.

use std::fs;
use std::os::unix::fs::MetadataExt;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use runnerd_images::{Image, Limits};
use tar::EntryType;
use walkdir::WalkDir;

use crate::forged::Item::{self, File, Folder, HardLink, Other, Symlink};
use crate::forged::{Forged, MODIFIED};
use crate::{assert_refused, census, host_path, read, scratch, store_in};

/// Every path beneath a folder of the image.
fn listing(image: &Image, folder: &str) -> String {
    let root = host_path(image, folder);
    let walk = WalkDir::new(&root).min_depth(1).sort_by_file_name().into_iter();
    let paths = walk.map(|e| e.unwrap().path().strip_prefix(&root).unwrap().display().to_string());
    paths.collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_layers_give(layers: &[&[Item]], beneath_a: &str) {
    let folder = scratch();
    let image = Forged::of(layers).add(&store_in(&folder), "app").unwrap();
    assert_eq!(listing(&image, "/a"), beneath_a);
}

#[track_caller]
fn assert_layer_refused(items: &[Item], limits: Limits, words: &str) {
    let folder = scratch();
    assert_refused(Forged::of(&[items]).add(&store_in(&folder).with_limits(limits), "app"), words);
    assert_eq!(census(&folder), [0; 3]);
}

#[test]
fn whiteouts_hide_only_what_lower_layers_have() {
    let lower = [File("a/gone", ""), File("a/kept", ""), File("a/tree/deep/file", "")];
    let upper = [
        File("a/.wh.gone", ""),
        File("a/.wh.tree", ""),
        File("a/own", ""),
        File("a/.wh.own", ""),
        File("a/absent/.wh.file", ""),
    ];
    assert_layers_give(&[&lower, &upper], "kept own");
}

#[test]
fn an_opaque_folder_keeps_its_own_layer_wherever_the_marker_comes() {
    let lower = [File("a/b/old", ""), File("a/b/c/old", ""), File("a/beside", "")];
    let (marker, new) = (File("a/b/.wh..wh..opq", ""), File("a/b/c/new", ""));
    assert_layers_give(&[&lower, &[marker, new]], "b b/c b/c/new beside");
    assert_layers_give(&[&lower, &[new, marker]], "b b/c b/c/new beside");
}

#[test]
fn folders_merge_and_everything_else_replaces() {
    let lower = [File("a/both/old", ""), File("a/to-file/old", ""), Symlink("a/to-folder", "both")];
    let upper = [
        Folder("./a/both/"),
        File("/a/to-file", ""),
        Folder("a/to-folder"),
        File("a/to-folder/new", ""),
    ];
    assert_layers_give(&[&lower, &upper], "both both/old to-file to-folder to-folder/new");
}

#[test]
fn a_path_through_a_link_lands_where_the_sandbox_would_look() {
    let lower = [Folder("a/lib"), Symlink("lib", "/a/lib"), Symlink("up", "../../a")];
    assert_layers_give(&[&lower, &[File("lib/x", ""), File("up/y", "")]], "lib lib/x y");
}

#[test]
fn hard_links_share_a_file_until_one_is_replaced() {
    let lower = [File("a/one", "old"), HardLink("a/two", "./a/one"), HardLink("a/one", "a/one")];
    let upper = [HardLink("a/three", "a/two"), File("a/one", "new")];
    let folder = scratch();
    let image = Forged::of(&[&lower, &upper]).add(&store_in(&folder), "app").unwrap();
    assert_eq!(["/a/one", "/a/two"].map(|path| read(&image, path)), ["new", "old"]);
    assert_eq!(host_path(&image, "/a/three").metadata().unwrap().nlink(), 2);
}

#[test]
fn files_keep_their_owners_are_readable_by_all_and_never_special() {
    let layer = [
        Folder("a"),
        File("a/private", ""),
        Other("a/setuid", EntryType::Regular, 0o6775),
        Other("a/device", EntryType::Char, 0o666),
        Other("a/pipe", EntryType::Fifo, 0o666),
    ];
    let folder = scratch();
    let image = Forged::of(&[&layer]).add(&store_in(&folder), "app").unwrap();
    assert_eq!(listing(&image, "/a"), "private setuid");
    for (path, mode) in [("/a", 0o755), ("/a/private", 0o644), ("/a/setuid", 0o755)] {
        let found = host_path(&image, path).metadata().unwrap();
        assert_eq!((found.mode() & 0o7777, found.uid(), found.gid()), (mode, 1000, 1000), "{path}");
    }
    assert_eq!(host_path(&image, "/a/private").metadata().unwrap().mtime(), MODIFIED as i64);
}

#[test]
fn what_all_may_write_to_stays_so_and_a_later_layer_decides() {
    let lower = [
        Other("a/open", EntryType::Directory, 0o2777),
        Other("a/open/file", EntryType::Regular, 0o666),
        Other("a/open/program", EntryType::Regular, 0o4777),
        Other("a/sticky", EntryType::Directory, 0o1777),
        Other("a/closed-later", EntryType::Directory, 0o777),
        Folder("a/opened-later"),
    ];
    let upper = [Folder("a/closed-later"), Other("a/opened-later", EntryType::Directory, 0o777)];
    let folder = scratch();
    let image = Forged::of(&[&lower, &upper]).add(&store_in(&folder), "app").unwrap();
    let names = ["open", "open/file", "open/program", "sticky", "closed-later", "opened-later"];
    let mode = |name| host_path(&image, &format!("/a/{name}")).metadata().unwrap().mode() & 0o7777;
    assert_eq!(names.map(mode), [0o777, 0o666, 0o777, 0o1777, 0o755, 0o777]);
}

#[test]
fn entries_leave_room_for_what_the_sandbox_makes() {
    let paths = "proc/x tmp/x run/x repo/x etc/passwd etc/motd home/agent/x home/app/x var/tmp/x \
                 var/lib/x usr/bin/x";
    let mut layer: Vec<_> = paths.split(' ').map(|path| File(path, "")).collect();
    layer.push(Symlink("bin", "usr/bin"));
    let folder = scratch();
    let image = Forged::of(&[&layer]).add(&store_in(&folder), "app").unwrap();
    let shown: Vec<_> = image.entries.iter().map(|e| e.inside().to_str().unwrap()).collect();
    assert_eq!(shown, ["/bin", "/etc/motd", "/home/app", "/usr", "/var/lib"]);
}

#[test]
fn a_malformed_layer_is_refused_and_leaves_nothing() {
    let long = "x".repeat(2 << 20);
    for (items, words) in [
        (&[File("../x", "")][..], "has `..`"),
        (&[HardLink("x", "../lock")], "has `..`"),
        (&[HardLink("x", "absent")], "No such file"),
        (&[File("a/.wh...", "")], "names no file"),
        (&[Symlink("a", "absent"), File("a/x", "")], "link to nothing"),
        (&[Symlink("a", "a"), File("a/x", "")], "symbolic links"),
        (&[Symlink("etc", "usr/etc")], "/etc is a link"),
        (&[File(&long, "")], "header is too long"),
    ] {
        assert_layer_refused(items, Limits::default(), words);
    }
}

#[test]
fn entries_and_depth_are_limited() {
    let limits = |entries| Limits { entries, ..Limits::default() };
    let two_and_a_folder = [File("a/x", ""), File("a/y", "")];
    assert_layer_refused(&two_and_a_folder, limits(2), "limit of 2 entries");
    Forged::of(&[&two_and_a_folder])
        .add(&store_in(&scratch()).with_limits(limits(3)), "a")
        .unwrap();

    let (deepest, half) = ("a/".repeat(128), "a/".repeat(40));
    Forged::of(&[&[Folder(&deepest)]]).add(&store_in(&scratch()), "deep").unwrap();
    assert_layer_refused(&[Folder(&format!("{deepest}a"))], limits(999), "128 nested");
    let shortcut =
        [Folder(&deepest), Symlink("b", &half), Folder(&format!("b/{}", "c/".repeat(89)))];
    assert_layer_refused(&shortcut, limits(999), "128 nested");

    let names: Vec<_> = (0..1025).map(|n| format!("etc/{n}")).collect();
    let crowd: Vec<_> = names.iter().map(|name| File(name, "")).collect();
    assert_layer_refused(&crowd, Limits::default(), "limit of 1024 names");
}

proptest! {
    #![proptest_config(Config {
        cases: 300,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn no_layer_reaches_a_folder_beside_the_store(
        steps in prop::collection::vec((0..4u8, 0..8usize, 0..5usize), 1..6)
    ) {
        let folder = scratch();
        let beside = folder.path().join("beside");
        fs::create_dir(&beside).unwrap();
        fs::write(beside.join("canary"), "intact").unwrap();
        let paths =
            ["a", "b", "a/canary", "a/new", "a/.wh.canary", "a/.wh..wh..opq", ".wh.a", "b/canary"];
        let (absolute, climb) = (beside.to_str().unwrap(), "../../../../../../beside");
        let targets = [absolute, climb, &format!("{absolute}/canary"), "a/canary", "a"];
        let mut items = vec![Symlink("a", targets[steps[0].2 % 2])];
        items.extend(steps.iter().map(|&(kind, path, target)| match kind {
            0 => File(paths[path], "changed"),
            1 => Folder(paths[path]),
            2 => Symlink(paths[path], targets[target]),
            _ => HardLink(paths[path], targets[target]),
        }));
        let added = Forged::of(&[&items]).add(&store_in(&folder), "app").is_ok();
        prop_assert_eq!(census(&folder), [added.into(), added.into(), 0]);
        prop_assert_eq!(fs::read_dir(&beside).unwrap().count(), 1);
        prop_assert_eq!(fs::read_to_string(beside.join("canary")).unwrap(), "intact");
        prop_assert_eq!(beside.join("canary").metadata().unwrap().nlink(), 1);
    }
}
