//! What `.gitattributes` make of a file on its way into a commit.
//!
//! As in the gate, git does it on copies, with the attributes from the start and with no filter program.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicBool;

use bstr::ByteSlice;
use policy::RepoPath;

use super::count::Pair;
use super::version::{Mode, Version};
use crate::error::{Result, check};
use crate::files::{folders_above, join, split};
use crate::git::{Git, Scratch, as_path, entries, read_blobs};
use crate::text::is_binary;

pub(super) const ATTRIBUTES: &[u8] = b".gitattributes";

/// The content of attribute files, by their paths.
pub(super) type Attributes = BTreeMap<RepoPath, Vec<u8>>;

/// The attribute files that can apply to a path.
pub(super) fn attribute_files(path: &RepoPath) -> impl Iterator<Item = RepoPath> {
    folders_above(path.as_bytes()).map(|folder| RepoPath::new(join(folder, ATTRIBUTES)))
}

/// The attributes as they are now say which files are LFS files.
pub(super) fn mark_lfs(
    pairs: &mut [Pair],
    now: &Attributes,
    git: &Git,
    cancel: &AtomicBool,
) -> Result<()> {
    if !mentions(now, &["filter=lfs"]) {
        return Ok(());
    }
    let scratch = Scratch::repository(git, "")?;
    now.iter().try_for_each(|(path, text)| scratch.put(path.as_bytes(), text))?;
    let paths = bstr::join("\0", pairs.iter().map(|pair| pair.path.as_bytes()));
    let answer =
        scratch.command(&["check-attr", "-z", "--stdin", "filter"]).input(&paths).run(cancel)?;
    // Each path has three fields, of which the last is the value.
    for (pair, filter) in pairs.iter_mut().zip(answer.split_str("\0").skip(2).step_by(3)) {
        pair.is_lfs = filter == b"lfs" && may_convert(&pair.path, pair.new.as_ref());
    }
    Ok(())
}

/// Turns each version from a work tree into what git would store.
pub(super) fn convert(
    pairs: &mut [Pair],
    (attributes, autocrlf): (&Attributes, bool),
    git: &Git,
    cancel: &AtomicBool,
) -> Result<()> {
    let encodes = mentions(attributes, &["working-tree-encoding"]);
    if !(autocrlf || encodes || mentions(attributes, &["text", "eol", "crlf", "ident"])) {
        return Ok(());
    }
    let (mut olds, mut news) = (Vec::new(), Vec::new());
    for Pair { path, old, new, .. } in pairs.iter_mut().filter(|pair| !pair.is_lfs) {
        let is_affected = |version: &Version| {
            let has_marks =
                |bytes: &Vec<u8>| encodes || bytes.contains(&b'\r') || bytes.contains_str("$Id");
            !version.is_stored
                && may_convert(path, Some(version))
                && version.bytes.as_ref().is_some_and(has_marks)
        };
        let stored = old.as_ref().filter(|old| old.is_stored).and_then(|old| old.bytes.as_ref());
        let in_index = stored.filter(|bytes| bytes.contains(&b'\r')).cloned();
        for (list, version, in_index) in [(&mut olds, old, None), (&mut news, new, in_index)] {
            let bytes = version
                .as_mut()
                .filter(|version| is_affected(version))
                .and_then(|it| it.bytes.as_mut());
            list.extend(bytes.map(|bytes| Copy { path: path.clone(), bytes, in_index }));
        }
    }
    for mut copies in [olds, news].into_iter().filter(|copies| !copies.is_empty()) {
        let config = if autocrlf { "[core]\nautocrlf = input\n" } else { "" };
        add_and_read_back(&mut copies, attributes, &Scratch::repository(git, config)?, cancel)?;
    }
    Ok(())
}

/// Where text became binary, the old size counts as a checkout has it, which may be with CRLF.
pub(super) fn use_checkout_sizes(
    pairs: &mut [Pair],
    attributes: &Attributes,
    git: &Git,
    cancel: &AtomicBool,
) -> Result<()> {
    if !mentions(attributes, &["crlf", "ident", "working-tree-encoding"]) {
        return Ok(());
    }
    for Pair { path, old, new, .. } in pairs.iter_mut().filter(|pair| !pair.is_lfs) {
        let is_binary_now =
            new.as_ref().and_then(|new| new.bytes.as_deref()).is_some_and(is_binary);
        let Some(Version { size, bytes: Some(text), is_stored: true, mode }) = old else {
            continue;
        };
        if !is_binary_now || is_binary(text) || *mode == Mode::Link {
            continue;
        }
        let scratch = Scratch::repository(git, "")?;
        for file in attribute_files(path) {
            attributes.get(&file).map_or(Ok(()), |text| scratch.put(file.as_bytes(), text))?;
        }
        let id = scratch.command(&["hash-object", "-w", "--stdin"]).input(text).run(cancel)?;
        let checkout = scratch.command(&["cat-file", "--filters", "--path"]);
        *size = checkout.args([path.as_bytes(), id.trim()].map(as_path)).run(cancel)?.len() as u64;
    }
    Ok(())
}

struct Copy<'a> {
    path: RepoPath,
    bytes: &'a mut Vec<u8>,
    /// Under `text=auto`, git leaves the line ends of a file that it already stores with CRLF.
    in_index: Option<Vec<u8>>,
}

fn add_and_read_back(
    copies: &mut [Copy<'_>],
    attributes: &Attributes,
    scratch: &Scratch<'_>,
    cancel: &AtomicBool,
) -> Result<()> {
    let add = |paths: Vec<&[u8]>| {
        let paths = bstr::join("\0", paths);
        scratch.command(&["update-index", "--add", "-z", "--stdin"]).input(&paths).run(cancel)
    };
    let earlier: Vec<_> = copies
        .iter()
        .filter_map(|copy| Some((copy.path.as_bytes(), copy.in_index.as_ref()?)))
        .collect();
    if !earlier.is_empty() {
        scratch.put(ATTRIBUTES, b"* -text\n")?;
        earlier.iter().try_for_each(|(path, bytes)| scratch.put(path, bytes))?;
        add(earlier.iter().map(|(path, _)| *path).collect())?;
        scratch.put(ATTRIBUTES, b"")?;
    }
    let applying: std::collections::BTreeSet<_> =
        copies.iter().flat_map(|copy| attribute_files(&copy.path)).collect();
    for (path, text) in attributes.iter().filter(|(path, _)| applying.contains(*path)) {
        scratch.put(path.as_bytes(), text)?;
    }
    copies.iter().try_for_each(|copy| scratch.put(copy.path.as_bytes(), copy.bytes))?;
    if add(copies.iter().map(|copy| copy.path.as_bytes()).collect()).is_err() {
        // A file is not in its declared encoding. The gate refuses that, and counts the bytes as they are.
        return check(cancel);
    }
    let listing = scratch.command(&["ls-files", "--stage", "-z"]).run(cancel)?;
    let index: HashMap<_, _> =
        entries(&listing).filter_map(|(path, fields)| Some((path, *fields.get(1)?))).collect();
    let (added, ids): (Vec<_>, Vec<_>) = copies
        .iter_mut()
        .filter_map(|copy| index.get(copy.path.as_bytes()).map(|id| (copy, *id)))
        .unzip();
    for (copy, blob) in
        added.into_iter().zip(read_blobs(scratch.command(&["cat-file"]), &ids, cancel)?)
    {
        *copy.bytes = blob;
    }
    Ok(())
}

fn may_convert(path: &RepoPath, version: Option<&Version>) -> bool {
    split(path.as_bytes()).1 != ATTRIBUTES
        && version.is_none_or(|version| version.mode != Mode::Link)
}

fn mentions(attributes: &Attributes, words: &[&str]) -> bool {
    attributes.values().any(|text| words.iter().any(|word| text.contains_str(word)))
}
