//! The further repositories that a caller names, shown read-only.

use std::path::{Path, PathBuf};

use git::{Checkout, Origin};
use monitor_client::{Mount, Overlay};
use policy::Lock;

use super::Attempt;
use super::pin::Pinned;
use super::workspace::shared;
use crate::error::{Result, invalid};
use crate::places::OTHER_REPOS;
use crate::rootfs;

/// Each one's git objects are in a folder of its name here.
const OBJECTS: &str = "/run/runnerd/other-objects";

pub(super) struct Shown {
    pub(super) pinned: evidence::OtherRepo,
    checkout: Checkout,
}

impl Attempt<'_> {
    /// `taken` has the other places that the sandbox is given.
    pub(super) fn other_repos(&self, main: &Pinned, taken: &[PathBuf]) -> Result<Vec<Shown>> {
        let mut all: Vec<Shown> = Vec::new();
        for asked in &self.job.request.with {
            let origin = Origin::parse(&asked.repo)?;
            let (name, repo) = (folder_name(&origin)?, origin.location());
            let place = Path::new(OTHER_REPOS).join(&name);
            let clash = taken.iter().find(|it| it.starts_with(&place) || place.starts_with(it));
            let twin =
                all.iter().find(|it| it.pinned.name == name).map(|it| it.pinned.repo.clone());
            if let Some(other) = twin.or(clash.map(|path| path.display().to_string())) {
                return Err(invalid(format!(
                    "{repo} and {other} would both be at {}; leave one out",
                    place.display()
                )));
            }
            let source = self.source(&origin)?;
            let commit = source.mirror.pin(&asked.rev, &source.access, &self.control.watch())?;
            let checkout = self.open_checkout(&source, [&commit; 2], &main.policy, Lock::None)?;
            let pinned = evidence::OtherRepo { name, repo, commit: commit.to_string() };
            self.journal.append(pinned.clone())?;
            for note in checkout.notices() {
                self.journal.notice(format!("In {}: {note}", place.display()))?;
            }
            all.push(Shown { pinned, checkout });
        }
        Ok(all)
    }
}

impl Shown {
    pub(super) fn mounts(&self) -> [Mount; 4] {
        let name = &self.pinned.name;
        let (place, objects) = (format!("{OTHER_REPOS}/{name}"), format!("{OBJECTS}/{name}"));
        // A cached checkout expects its objects where the main repository's are.
        let info = format!("{place}/.git/objects/info");
        let overlay = Overlay { lower: shared(self.checkout.layers()), upper: None };
        [
            Mount::Overlay { overlay, at: Some(place.into()) },
            Mount::Hidden { at: (&info).into() },
            rootfs::file(format!("{info}/alternates"), format!("{objects}\n")),
            Mount::ReadOnly { source: self.checkout.objects(), at: objects.into() },
        ]
    }

    /// What may change the result of setup.
    pub(super) fn shaping(&self) -> String {
        format!("{:?}", (&self.pinned, self.checkout.linked_content()))
    }
}

/// The folder that `git clone` would make.
fn folder_name(origin: &Origin) -> Result<String> {
    let whole = origin.name();
    let last =
        whole.rsplit(['/', ':']).find(|part| !["", ".git"].contains(part)).unwrap_or_default();
    match last.strip_suffix(".git").unwrap_or(last) {
        "" | "." | ".." => {
            Err(invalid(format!("{whole} has no name for its folder in {OTHER_REPOS}")))
        }
        name => Ok(name.into()),
    }
}
