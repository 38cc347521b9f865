//! An image's layer touches nothing outside its folder, and leaves no special file.
#![no_main]

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use runnerd_fuzz::{canary, in_empty_root};
use tar::Header;

runnerd_fuzz::target!(accepts);

/// Its links point at the canary.
const LOWER: &[u8] = include_bytes!("../../seeds/layers/lower.tar");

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

fn accepts(input: &[u8]) -> bool {
    in_empty_root(|| {
        canary::place();
        let root = Path::new("/root");
        fs::create_dir(root).unwrap();
        let unpacked = images::unpack_for_fuzzing(root, &[LOWER, &with_checksums(input)]);
        canary::assert_untouched();
        assert_harmless(root);
        unpacked.is_ok()
    })
}
