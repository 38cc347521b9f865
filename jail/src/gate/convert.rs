//! What git does to a file on its way into a commit: line ends, `$Id$`, encodings and filters.
//!
//! Git does it, on copies of the changed files, with the pinned commit's attributes in its index.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use bstr::ByteSlice;
use policy::{Rule, Violation};

use super::{Edit, Job, violation};
use crate::checkout::is_attributes;
use crate::error::Context;
use crate::files::as_path;
use crate::git::{Git, records};
use crate::pointer::FILTER;
use crate::stage::{Stage, attribute_files};
use crate::{Error, Result, Watch};

/// Turns the edits' content into what git would store, and refuses what git here cannot.
pub(super) fn convert(edits: &mut [Edit], job: &Job, watch: &Watch) -> Result<Vec<Violation>> {
    let mut affected: Vec<_> = edits.iter_mut().filter(|edit| may_be_affected(edit, job)).collect();
    if affected.is_empty() {
        return Ok(Vec::new());
    }
    let paths: Vec<_> = affected.iter().map(|edit| &edit.path[..]).collect();
    // Git also looks up each file's old version.
    let mut consulted = attribute_files(&paths);
    consulted.extend(paths.iter().map(|path| path.to_vec()));
    let stage = Stage::new(&job.mirror, &job.work, &job.facts.commit, &consulted, watch)?;
    let git = || stage.git();
    write_copies(&stage.tree, &affected).context("copy the changed files")?;

    let mut violations = filtered(git(), &paths)?;
    let add = git().args(["update-index", "--add", "--replace", "-z", "--stdin"]);
    match add.run_with(&paths.join(&0)) {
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
fn may_be_affected(edit: &Edit, job: &Job) -> bool {
    let bytes = edit.new_bytes();
    job.facts.has_attributes
        && edit.new.as_ref().is_some_and(|blob| blob.kind.is_regular())
        && !is_attributes(&edit.path)
        && edit.large.is_none()
        && (job.facts.filters_or_encodes || bytes.contains(&b'\r') || bytes.contains_str("$Id"))
}

fn write_copies(tree: &Path, edits: &[&mut Edit]) -> std::io::Result<()> {
    edits.iter().try_for_each(|edit| {
        let path = tree.join(as_path(&edit.path));
        fs::create_dir_all(path.parent().unwrap_or(tree))?;
        fs::write(path, edit.new_bytes())
    })
}

/// A filter is a program on the developer's machine. Without it, the commit would hold the wrong bytes.
///
/// An LFS file comes here only if the change takes it out of LFS.
fn filtered(git: Git, paths: &[&[u8]]) -> Result<Vec<Violation>> {
    let refuse = |(path, filter): (&&[u8], Vec<u8>)| match &filter[..] {
        b"unspecified" | b"unset" | b"set" | FILTER => None,
        filter => {
            let detail = format!(
                "git stores it through the filter {:?}, which the runner does not run",
                filter.as_bstr()
            );
            Some(violation(Rule::Unpublishable, Some(path), detail))
        }
    };
    Ok(paths.iter().zip(git.filters(&["--cached"], paths)?).filter_map(refuse).collect())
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
