//! The top layer: the settings and refs in `.git`, which change while the commit stays the same.

use std::collections::BTreeMap;

use super::git_files::{self, Clone};
use super::{Opening, TREE};
use crate::Result;
use crate::entries::Lease;
use crate::source::{CloneRefs, Submodules};
use jail::checkout::{Facts, Lock};
use jail::error::Context;
use jail::files::{ancestors, digest, join};
use jail::view::Kind;
use monitor_client::Place;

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
        let modules = digest(submodules.iter().flat_map(|one| [&one.name, &one.url]));
        let name = |state: &str, shallow: &[u8]| {
            self.entries.name(&[&below.name, &url, &modules, state, &digest([shallow])])
        };
        let mut refs = CloneRefs::default();
        let mut faults = Vec::new();
        let listed = self.listed.take().map_or_else(|| mirror.refs_fingerprint(access, watch), Ok);
        let mut state = match listed {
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
            // In this order a folder comes before what is in it.
            let mut all = BTreeMap::from([(Vec::new(), None)]);
            for (name, content) in git_files::of_clone(&clone).0 {
                let path = join(b".git", name.as_bytes());
                all.extend(ancestors(&path).map(|folder| (folder.to_vec(), None)));
                all.insert(path, Some(content));
            }
            let lock = Lock::new(self.rules.as_ref(), b"", &[]);
            let new_file = |(path, content): (&Vec<u8>, &Option<Vec<u8>>)| {
                let kind = content.as_ref().map_or(Kind::Dir, |_| Kind::File);
                lock.ownership(path, kind)
                    .new_file(&join(TREE.as_bytes(), path), content.as_deref())
            };
            let written = Place::State(entry).write(all.iter().map(new_file).collect());
            let bytes = all.values().map(|content| content.as_ref().map_or(0, Vec::len) + 4096);
            written
                .map(|()| (bytes.sum::<usize>() as u64, ()))
                .context("write the repository's refs")
        };
        self.entries.lease_or_build(&name(&state, shallow), watch, build).map(|(lease, ())| lease)
    }
}
