//! Whether a link stays inside the tree that would be published.

use std::io;

use super::Edit;
use crate::files::components;
use crate::limits;
use crate::view::{Kind, View};

/// Linux follows no more.
const MAX_HOPS: usize = 40;

/// Why the link at `path` may not be published, if so.
///
/// It is resolved a component at a time, since `..` after another link can leave where the text does not.
pub(super) fn escape(path: &[u8], edits: &[Edit], base: &View) -> io::Result<Option<&'static str>> {
    let reversed =
        |path: &[u8]| components(path).map(<[u8]>::to_vec).collect::<Vec<_>>().into_iter().rev();
    let mut ahead: Vec<_> = reversed(path).collect();
    let mut here: Vec<Vec<u8>> = Vec::new();
    let mut hops = 0;
    while let Some(name) = ahead.pop() {
        match &name[..] {
            b"." => {}
            b".." if here.pop().is_none() => return Ok(Some("it leads out of the repository")),
            b".." => {}
            _ if name.eq_ignore_ascii_case(b".git") => return Ok(Some("it leads into .git")),
            _ => {
                here.push(name);
                if here.len() > limits::PATH_DEPTH {
                    return Ok(Some("its target is too deep to check"));
                }
                let Some(target) = target_at(&here.join(&b'/'), edits, base)? else { continue };
                hops += 1;
                if target.starts_with(b"/") {
                    return Ok(Some(
                        "it leads to an absolute path; use a relative one inside the repository",
                    ));
                }
                if hops > MAX_HOPS {
                    return Ok(Some("it leads through too many links to check"));
                }
                here.pop();
                ahead.extend(reversed(&target));
                if ahead.len() > 4 * limits::PATH_DEPTH {
                    return Ok(Some("its target is too long to check"));
                }
            }
        }
    }
    Ok(None)
}

fn target_at(path: &[u8], edits: &[Edit], base: &View) -> io::Result<Option<Vec<u8>>> {
    if let Ok(at) = edits.binary_search_by(|edit| edit.path[..].cmp(path)) {
        return Ok(edits[at]
            .new
            .as_ref()
            .filter(|blob| blob.kind == Kind::Link)
            .map(|blob| blob.bytes.clone()));
    }
    match base.at(path, |node| (node.kind == Kind::Link).then(|| node.read()).transpose()) {
        // A name too long for the file system is in no checkout.
        Err(error) if error.kind() == io::ErrorKind::InvalidFilename => Ok(None),
        target => Ok(target?.flatten()),
    }
}
