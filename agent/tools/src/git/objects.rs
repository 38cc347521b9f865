//! Reading git's listings and blobs.

use std::sync::atomic::AtomicBool;

use bstr::ByteSlice;

use super::GitCommand;
use crate::error::{Result, fail};

/// A file in a tree or in the index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) mode: String,
    pub(crate) id: String,
}

pub(crate) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_str("\0").filter(|record| !record.is_empty())
}

/// The path and the fields of each record of `ls-tree -z` or `ls-files --stage -z`.
pub(crate) fn entries(output: &[u8]) -> impl Iterator<Item = (&[u8], Vec<&str>)> {
    records(output).filter_map(|record| {
        let (fields, path) = record.split_once_str("\t")?;
        Some((path, fields.to_str().ok()?.split_whitespace().collect()))
    })
}

/// The contents of blobs, in order. `cat_file` is that command without arguments.
pub(crate) fn read_blobs(
    cat_file: GitCommand<'_>,
    ids: &[&str],
    cancel: &AtomicBool,
) -> Result<Vec<Vec<u8>>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let wanted = ids.join("\n");
    let output = cat_file.args(["--batch=%(objectsize)"]).input(wanted.as_bytes()).run(cancel)?;
    let mut rest = &output[..];
    let mut next = || {
        let (size, after) = rest.split_once_str("\n")?;
        let (blob, after) = after.split_at_checked(size.to_str().ok()?.parse().ok()?)?;
        rest = after.strip_prefix(b"\n")?;
        Some(blob.to_vec())
    };
    let read = |id| match next() {
        Some(blob) => Ok(blob),
        None => fail!("the repository lacks the object {id}"),
    };
    ids.iter().map(read).collect()
}
