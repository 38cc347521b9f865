//! The top layer: the settings and refs in `.git`, which change while the commit stays the same.

use std::fs::File;
use std::os::fd::AsFd;

use super::git_files::{self, Clone};
use super::{Opening, TREE};
use crate::Result;
use crate::cache::Lease;
use crate::source::{CloneRefs, Submodules};
use jail::checkout::{Facts, Lock};
use jail::error::Context;
use jail::files::digest;

impl Opening<'_> {
    /// What cannot be read from the origin is left out, with a notice, and tried again the next time.
    pub(super) fn refs_layer(
        &self,
        below: &Lease,
        facts: &Facts,
        submodules: &Submodules,
        notices: &mut Vec<String>,
    ) -> Result<Lease> {
        let (request, watch) = (self.request, self.watch);
        let (mirror, access, url) =
            (request.mirror, request.access, request.mirror.origin().location());
        let submodules: Vec<_> =
            submodules.found.iter().filter(|one| one.parent.is_empty()).collect();
        let listed = digest(submodules.iter().flat_map(|one| [&one.name, &one.url]));
        let name = |state: &str, shallow: &[u8]| {
            self.entries.name(&[&below.name, &url, &listed, state, &digest([shallow])])
        };
        let mut refs = CloneRefs::default();
        let mut faults = Vec::new();
        let mut state = match mirror.refs_fingerprint(access, watch) {
            Ok((state, listing)) => {
                if let Some((lease, ())) =
                    self.entries.lease(&name(&state, &mirror.repo.shallow()?))?
                {
                    return Ok(lease);
                }
                match listing.map_or_else(|| mirror.list_refs(access, watch), Ok) {
                    Ok(listing) => {
                        match mirror.pin_default_branch(&listing, access, watch) {
                            Ok(branch) => refs.default_branch = branch,
                            Err(error) => faults.push(("default branch", error)),
                        }
                        match mirror.copy_tags(&listing, request.commit, access, watch) {
                            Ok(tags) => refs.tags = tags,
                            Err(error) => faults.push(("tags", error)),
                        }
                    }
                    Err(error) => faults.push(("default branch or tags", error)),
                }
                state
            }
            Err(error) => {
                faults.push(("default branch or tags", error));
                String::new()
            }
        };
        for (what, error) in faults {
            notices.push(format!("The agent's git has no {what}: {}", error.into_reason()?));
            state += what;
        }

        let shallow = &mirror.repo.shallow()?;
        let clone = Clone {
            commit: request.commit,
            url: &url,
            refs: &refs,
            shallow,
            submodules,
            lfs: facts.lfs,
        };
        let build = |entry: &std::path::Path| {
            let tree = entry.join(TREE);
            let written = git_files::of_clone(&clone).write(&tree.join(".git")).and_then(|()| {
                Lock::new(self.rules.as_ref(), b"", &[]).apply(
                    File::open(&tree)?.as_fd(),
                    b".",
                    b"",
                )
            });
            Ok((written.context("write the repository's refs")?, ()))
        };
        self.entries.lease_or_build(&name(&state, shallow), watch, build).map(|(lease, ())| lease)
    }
}
