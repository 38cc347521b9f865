//! What git-lfs does to a file on its way into a commit: a pointer takes the content's place.

use std::fs;

use bstr::ByteSlice;

use super::{Edit, Job};
use crate::checkout::is_attributes;
use crate::error::Context;
use crate::files::as_path;
use crate::pointer::{FILTER, Pointer};
use crate::stage::{Stage, attribute_files};
use crate::view::Kind;
use crate::{Result, Watch};

/// What a changed LFS file holds now.
pub(super) enum Large {
    /// It was deleted or is empty, and has no object.
    Nothing,
    Content(Pointer, Vec<u8>),
    /// The agent left a pointer, as git does without git-lfs.
    Pointer(Pointer),
}

impl Large {
    pub(super) fn pointer(&self) -> Option<&Pointer> {
        match self {
            Self::Nothing => None,
            Self::Content(pointer, _) | Self::Pointer(pointer) => Some(pointer),
        }
    }
}

/// Replaces the content of each LFS file by its pointer.
///
/// The attributes of the changed tree decide, or `git lfs track` would publish a file that is no pointer.
pub(super) fn clean(edits: &mut [Edit], job: &Job, watch: &Watch) -> Result<()> {
    let (rules, mut files): (Vec<_>, Vec<_>) =
        edits.iter_mut().partition(|edit| is_attributes(&edit.path));
    files.retain(|edit| edit.new.as_ref().is_none_or(|blob| blob.kind != Kind::Link));
    let tracks = |edit: &&mut Edit| edit.new_bytes().contains_str("filter=lfs");
    if files.is_empty() || !(job.facts.lfs || rules.iter().any(tracks)) {
        return Ok(());
    }
    let paths: Vec<_> = files.iter().map(|edit| &edit.path[..]).collect();
    let stage =
        Stage::new(&job.mirror, &job.work, &job.facts.commit, &attribute_files(&paths), watch)?;
    for edit in rules {
        // Git prefers a file to its index. It reads no link, and an empty file stands for a deleted one.
        let path = stage.tree.join(as_path(&edit.path));
        let rules = edit.new.as_ref().filter(|blob| blob.kind.is_regular());
        fs::create_dir_all(path.parent().unwrap_or(&stage.tree))
            .and_then(|()| fs::write(path, rules.map_or(&[][..], |blob| &blob.bytes)))
            .context("copy the changed attributes")?;
    }
    let filters = stage.git().filters(&[], &paths)?;
    for (edit, _) in files.into_iter().zip(filters).filter(|(_, filter)| filter == FILTER) {
        let blob = edit.new.as_mut().filter(|blob| !blob.bytes.is_empty());
        edit.large = Some(blob.map_or(Large::Nothing, |blob| match Pointer::parse(&blob.bytes) {
            Some(pointer) => Large::Pointer(pointer),
            None => {
                let pointer = Pointer::of(&blob.bytes);
                let content = std::mem::replace(&mut blob.bytes, pointer.text().into());
                Large::Content(pointer, content)
            }
        }));
    }
    Ok(())
}
