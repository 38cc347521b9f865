//! Whether the LFS files of a change can be published.

use std::collections::BTreeSet;

use jail::gate::{ReportedFile, violation};
use policy::{Rule, Violation};

use crate::lfs::{Store, upload_url};
use crate::{Checkout, Result, Watch};

/// Refuses a pointer to content that nobody has seen, and content that has no server to go to.
/// Also gives that server, if it is not the origin's own.
pub(super) fn check(
    files: &[ReportedFile],
    checkout: &Checkout,
    watch: &Watch,
) -> Result<(Vec<Violation>, Option<String>)> {
    let store = Store::new(&checkout.mirror, &checkout.fetch_allow);
    let with_content = files.iter().filter(|file| file.has_content).flat_map(|file| &file.pointer);
    let mut known: BTreeSet<_> = with_content.collect();
    let find = || upload_url(&checkout.mirror, &checkout.urls_from, &checkout.fetch_allow, watch);
    let (url, no_server) = match (!known.is_empty()).then(find).transpose() {
        Ok(url) => (url.flatten(), None),
        Err(error) => (None, Some(error.into_reason()?)),
    };
    known.extend(checkout.facts.lfs_missing.iter().map(|file| &file.pointer));
    let refuse = |file: &ReportedFile| {
        let detail = match file.pointer.as_ref()? {
            _ if file.has_content => no_server.as_deref()?,
            pointer if known.contains(pointer) || store.has(pointer) => return None,
            _ => {
                "it is an LFS pointer to content that the repository lacks; write the content itself"
            }
        };
        Some(violation(Rule::Unpublishable, Some(file.change.path.as_bytes()), detail))
    };
    Ok((files.iter().filter_map(refuse).collect(), url))
}
