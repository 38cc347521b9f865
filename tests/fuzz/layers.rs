//! An image's layers. The test is confined to a folder, so that a fault could harm nothing else.

use std::fs;
use std::os::unix::fs::{MetadataExt, chroot};
use std::path::Path;

use nix::sched::{CloneFlags, unshare};
use tar::EntryType::{self, Char, Directory, GNULongName, Link, Regular, Symlink, XHeader};
use tar::{Builder, Header};

use crate::engine::fuzz;

/// Each entry is a path, a kind, and contents or a link's target.
fn layer(entries: &[(&str, EntryType, &str)]) -> Vec<u8> {
    let mut builder = Builder::new(Vec::new());
    for &(path, kind, text) in entries {
        let (mut header, is_link) = (Header::new_gnu(), matches!(kind, Link | Symlink));
        let (target, contents) = if is_link { (text, "") } else { ("", text) };
        header.set_entry_type(kind);
        header.set_mode(0o4755);
        header.set_size(contents.len() as u64);
        header.set_link_name_literal(target).unwrap();
        builder.append_data(&mut header, path, contents.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

/// Otherwise nearly every mutation would stop at a header's checksum.
fn with_checksums(input: &[u8]) -> Vec<u8> {
    let mut bytes = input.to_vec();
    for block in bytes.chunks_exact_mut(512).filter(|block| block[257..].starts_with(b"ustar")) {
        let mut header = Header::from_byte_slice(block).clone();
        header.set_cksum();
        block.copy_from_slice(header.as_bytes());
    }
    bytes
}

fn assert_harmless(path: &Path) {
    let file = path.symlink_metadata().unwrap();
    assert!(file.is_symlink() || file.mode() & 0o6000 == 0, "{path:?}: {:o}", file.mode());
    if file.is_dir() {
        path.read_dir().unwrap().for_each(|entry| assert_harmless(&entry.unwrap().path()));
    } else {
        assert!(file.is_file() || file.is_symlink(), "{path:?} is a special file");
    }
}

fn unpack_over_a_layer_that_points_outside() {
    let lower = layer(&[
        ("outside/canary", Regular, "the image's own"),
        ("dir/file", Regular, "lower"),
        ("out", Symlink, "/outside"),
        ("up", Symlink, "../outside"),
        ("peek", Symlink, "/outside/canary"),
    ]);
    let samples = [
        layer(&[
            ("out/new", Regular, "text"),
            ("up/.wh.canary", Regular, ""),
            ("peek", Regular, ""),
        ]),
        layer(&[
            ("dir", Directory, ""),
            ("dir/hard", Link, "out/canary"),
            ("out/.wh..wh..opq", Regular, ""),
        ]),
        layer(&[
            ("dir", Symlink, "../outside"),
            ("dir/canary", Regular, "text"),
            ("out/null", Char, ""),
        ]),
        layer(&[("pax", XHeader, "16 path=up/file\n"), ("a", Regular, "text")]),
        layer(&[("long", GNULongName, "out/deep/er/file"), ("a", Symlink, "../../..")]),
    ];
    fs::create_dir("/outside").unwrap();
    fs::write("/outside/canary", "canary").unwrap();
    fuzz("layer unpacking", &samples, |input| {
        let root = Path::new("/root");
        fs::create_dir(root).unwrap();
        let unpacked = images::unpack_for_fuzzing(root, &[&lower, &with_checksums(input)]);
        let count = |folder| fs::read_dir(folder).unwrap().count();
        let links = fs::metadata("/outside/canary").unwrap().nlink();
        assert_eq!((count("/"), count("/outside"), links), (2, 1, 1));
        assert_eq!(fs::read("/outside/canary").unwrap(), b"canary");
        assert_harmless(root);
        fs::remove_dir_all(root).unwrap();
        unpacked.is_ok()
    });
}

#[test]
fn a_layer_touches_nothing_outside_its_folder_and_leaves_no_special_file() {
    let jail = tempfile::tempdir_in("/dev/shm").unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            unshare(CloneFlags::CLONE_FS).unwrap();
            chroot(&jail).and_then(|()| std::env::set_current_dir("/")).unwrap();
            unpack_over_a_layer_that_points_outside();
        });
    });
}
