//! What git does to a file on its way into a commit: line ends, `$Id$`, encodings and filters.
//!
//! Git does it, on copies of the changed files, with the pinned commit's attributes in its index.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use bstr::ByteSlice;
use policy::{Rule, Violation};

use super::{Edit, violation};
use crate::error::Context;
use crate::files::{ancestors, as_path, components, join};
use crate::git::{Git, TreeEntry, records};
use crate::{Checkout, Error, Result, Watch};

/// Turns the edits' content into what git would store, and refuses what git here cannot.
pub(super) fn convert(
    edits: &mut [Edit],
    checkout: &Checkout,
    watch: &Watch,
) -> Result<Vec<Violation>> {
    let mut affected: Vec<_> =
        edits.iter_mut().filter(|edit| may_be_affected(edit, checkout)).collect();
    if affected.is_empty() {
        return Ok(Vec::new());
    }
    let scratch = checkout.mirror.cache.scratch()?;
    let repo = checkout
        .mirror
        .repo
        .borrower(&scratch.path().join("git"), checkout.commit().is_sha256())?;
    let (tree, index) = (scratch.path().join("tree"), scratch.path().join("index"));
    let git = || {
        repo.git("apply the repository's attributes", watch)
            .work_tree(&tree, &index)
            .config("core.safecrlf", "false")
    };
    write_copies(&tree, &affected).to("copy the changed files")?;
    let pinned = repo.files_at(checkout.commit(), &consulted(&affected), watch)?;
    let lines: Vec<_> = pinned.iter().flat_map(TreeEntry::index_line).collect();
    git().args(["update-index", "-z", "--index-info"]).run_with(&lines)?;

    let paths = affected.iter().map(|edit| &edit.path[..]).collect::<Vec<_>>().join(&0);
    let mut violations = filtered(git(), &paths)?;
    match git().args(["update-index", "--add", "--replace", "-z", "--stdin"]).run_with(&paths) {
        Err(Error::Git { message, .. }) => violations.push(violation(
            Rule::Unpublishable,
            None,
            format!("git cannot store a file: {message}"),
        )),
        added => added.and_then(|_| read_back(&git, &mut affected))?,
    }
    Ok(violations)
}

/// A changed `.gitattributes` is stored as it is, because git would obey a copy of it.
fn may_be_affected(edit: &Edit, checkout: &Checkout) -> bool {
    let bytes = edit.new_bytes();
    checkout.facts.has_attributes
        && edit.new.as_ref().is_some_and(|blob| blob.kind.is_regular())
        && components(&edit.path).last() != Some(b".gitattributes")
        && (checkout.facts.filters_or_encodes
            || bytes.contains(&b'\r')
            || bytes.contains_str("$Id"))
}

/// All that git looks up in the index: each file's old version, and the attributes above it.
fn consulted(edits: &[&mut Edit]) -> BTreeSet<Vec<u8>> {
    let folders = edits.iter().flat_map(|edit| ancestors(&edit.path)).chain([&b""[..]]);
    let rules = folders.map(|folder| join(folder, b".gitattributes"));
    rules.chain(edits.iter().map(|edit| edit.path.clone())).collect()
}

fn write_copies(tree: &Path, edits: &[&mut Edit]) -> std::io::Result<()> {
    edits.iter().try_for_each(|edit| {
        let path = tree.join(as_path(&edit.path));
        fs::create_dir_all(path.parent().unwrap_or(tree))?;
        fs::write(path, edit.new_bytes())
    })
}

/// A filter is a program on the developer's machine. Without it, the commit would hold the wrong bytes.
fn filtered(git: Git, paths: &[u8]) -> Result<Vec<Violation>> {
    let output = git.args(["check-attr", "--cached", "-z", "--stdin", "filter"]).run_with(paths)?;
    let fields: Vec<_> = records(&output).collect();
    let refuse = |record: &[&[u8]]| match record {
        [_, _, b"unspecified" | b"unset" | b"set"] => None,
        [path, _, filter] => {
            let detail = format!(
                "git stores it through the filter {:?}, which the runner does not run",
                filter.as_bstr()
            );
            Some(violation(Rule::Unpublishable, Some(path), detail))
        }
        _ => None,
    };
    Ok(fields.chunks(3).filter_map(refuse).collect())
}

fn read_back<'a>(git: &dyn Fn() -> Git<'a>, edits: &mut [&mut Edit]) -> Result<()> {
    let garbled = || Error::Git {
        action: "read the converted files".into(),
        message: "git's answer is incomplete".into(),
    };
    let listing = git().args(["ls-files", "--stage", "-z"]).run()?;
    let ids: HashMap<_, _> = records(&listing)
        .filter_map(|record| record.split_once_str("\t"))
        .filter_map(|(head, path)| Some((path, head.fields().nth(1)?)))
        .collect();
    let wanted = edits
        .iter()
        .map(|edit| ids.get(&edit.path[..]).copied())
        .collect::<Option<Vec<_>>>()
        .ok_or_else(garbled)?;
    let output =
        git().args(["cat-file", "--batch=%(objectsize)"]).run_with(&wanted.join(&b'\n'))?;
    let mut rest = &output[..];
    for blob in edits.iter_mut().filter_map(|edit| edit.new.as_mut()) {
        let (bytes, after) = next_blob(rest).ok_or_else(garbled)?;
        (blob.bytes, rest) = (bytes.to_vec(), after);
    }
    Ok(())
}

/// Splits off a size line, that many bytes and a line end.
fn next_blob(output: &[u8]) -> Option<(&[u8], &[u8])> {
    let (size, rest) = output.split_once_str("\n")?;
    let (bytes, rest) = rest.split_at_checked(size.to_str().ok()?.parse().ok()?)?;
    Some((bytes, rest.strip_prefix(b"\n")?))
}
