//! What git-lfs does to a file on its way into a commit: a pointer takes the content's place.

use std::fs;

use bstr::ByteSlice;
use policy::{Rule, Violation};

use super::convert::{Stage, attribute_files};
use super::{Edit, violation};
use crate::checkout::is_attributes;
use crate::error::Context;
use crate::files::as_path;
use crate::lfs::{self, Pointer, Store, Uploads};
use crate::view::Kind;
use crate::{Checkout, Result, Watch};

/// What a changed LFS file holds now.
pub(super) enum Large {
    /// It was deleted or is empty, and has no object.
    Nothing,
    Content(Pointer, Vec<u8>),
    /// The agent left a pointer, as git does without git-lfs.
    Pointer(Pointer),
}

impl Large {
    pub(super) fn size(&self) -> u64 {
        match self {
            Self::Nothing => 0,
            Self::Content(pointer, _) | Self::Pointer(pointer) => pointer.size,
        }
    }
}

/// Replaces the content of each LFS file by its pointer.
///
/// The attributes of the changed tree decide, or `git lfs track` would publish a file that is no pointer.
pub(super) fn clean(edits: &mut [Edit], checkout: &Checkout, watch: &Watch) -> Result<()> {
    let (rules, mut files): (Vec<_>, Vec<_>) =
        edits.iter_mut().partition(|edit| is_attributes(&edit.path));
    files.retain(|edit| edit.new.as_ref().is_none_or(|blob| blob.kind != Kind::Link));
    let tracks = |edit: &&mut Edit| edit.new_bytes().contains_str("filter=lfs");
    if files.is_empty() || !(checkout.facts.lfs || rules.iter().any(tracks)) {
        return Ok(());
    }
    let paths: Vec<_> = files.iter().map(|edit| &edit.path[..]).collect();
    let stage = Stage::new(checkout, &attribute_files(&paths), watch)?;
    for edit in rules {
        // Git prefers a file to its index. It reads no link, and an empty file stands for a deleted one.
        let path = stage.tree.join(as_path(&edit.path));
        let rules = edit.new.as_ref().filter(|blob| blob.kind.is_regular());
        fs::create_dir_all(path.parent().unwrap_or(&stage.tree))
            .and_then(|()| fs::write(path, rules.map_or(&[][..], |blob| &blob.bytes)))
            .context("copy the changed attributes")?;
    }
    let filters = stage.git().filters(&[], &paths)?;
    for (edit, _) in files.into_iter().zip(filters).filter(|(_, filter)| filter == lfs::FILTER) {
        let blob = edit.new.as_mut().filter(|blob| !blob.bytes.is_empty());
        edit.large = Some(blob.map_or(Large::Nothing, |blob| match Pointer::parse(&blob.bytes) {
            Some(pointer) => Large::Pointer(pointer),
            None => {
                let pointer = Pointer::to(&blob.bytes);
                let content = std::mem::replace(&mut blob.bytes, pointer.text().into());
                Large::Content(pointer, content)
            }
        }));
    }
    Ok(())
}

/// Refuses a pointer to content that nobody has seen, and content that has no server to go to.
/// Also gives that server, if it is not the origin's own.
pub(super) fn check(
    edits: &[Edit],
    checkout: &Checkout,
    watch: &Watch,
) -> Result<(Vec<Violation>, Option<String>)> {
    let store = Store::new(&checkout.mirror, &checkout.fetch_allow);
    let is_known = |pointer: &Pointer| {
        let is_in =
            |edit: &Edit| matches!(&edit.large, Some(Large::Content(own, _)) if own == pointer);
        store.has(pointer)
            || checkout.facts.lfs_missing.iter().any(|file| file.pointer == *pointer)
            || edits.iter().any(is_in)
    };
    let has_content = edits.iter().any(|edit| matches!(edit.large, Some(Large::Content(..))));
    let find =
        || lfs::upload_url(&checkout.mirror, &checkout.urls_from, &checkout.fetch_allow, watch);
    let (url, no_server) = match has_content.then(find).transpose() {
        Ok(url) => (url.flatten(), None),
        Err(error) => (None, Some(error.into_reason()?)),
    };
    let refuse = |edit: &Edit| {
        let detail = match edit.large.as_ref()? {
            Large::Pointer(pointer) if !is_known(pointer) => {
                "it is an LFS pointer to content that the repository lacks; write the content itself"
            }
            Large::Content(..) => no_server.as_deref()?,
            _ => return None,
        };
        Some(violation(Rule::Unpublishable, Some(&edit.path), detail))
    };
    Ok((edits.iter().filter_map(refuse).collect(), url))
}

pub(super) fn uploads(edits: Vec<Edit>, url: Option<String>) -> Uploads {
    let object = |edit: Edit| match edit.large? {
        Large::Content(pointer, content) => Some((pointer, content)),
        _ => None,
    };
    Uploads::new(edits.into_iter().filter_map(object), url)
}
