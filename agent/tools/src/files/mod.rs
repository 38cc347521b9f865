//! Every access to the workspace's files.
//!
//! A path is first resolved to one without links. Each access then goes through `openat2`, which
//! refuses any link and any way out, so a link that appears in between makes the access fail.

mod ignore;
mod resolve;
mod root;
mod walk;
mod write;

pub(crate) use self::root::{Kind, Root, Stamp};
pub(crate) use self::walk::{Next, Pending, Tree};

pub(crate) fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    if folder.is_empty() { name.to_vec() } else { [folder, name].join(&b'/') }
}

/// A path's folder, which is empty at the top, and its name.
pub(crate) fn split(path: &[u8]) -> (&[u8], &[u8]) {
    bstr::ByteSlice::rsplit_once_str(path, "/").unwrap_or((b"", path))
}

/// The folders above a path, from the empty one down.
pub(crate) fn folders_above(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let slashes = path.iter().enumerate().filter(|(_, byte)| **byte == b'/');
    [&path[..0]].into_iter().chain(slashes.map(|(at, _)| &path[..at]))
}
