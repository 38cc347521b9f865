//! A sandbox on the repository, above what setup left.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use evidence::Phase;
use git::{Snapshot, Tree};
use monitor_client::{Folder, Group, Layer, Mount, Overlay, Sandbox};
use policy::Lock;

use super::plan::Plan;
use super::variables::Variables;
use crate::error::{Result, failed};
use crate::places::{ARTIFACTS, HOME};
use crate::resources::{Resources, ScratchFolder};
use crate::rootfs::Changes;

/// Where a phase writes, on the scratch disk.
pub(super) struct Folders {
    pub(super) repo: ScratchFolder,
    pub(super) home: ScratchFolder,
    pub(super) artifacts: ScratchFolder,
    /// The host's files take no writes, so only a stored image has one.
    pub(super) image: Option<ScratchFolder>,
    /// The engine's storage.
    pub(super) containers: Option<ScratchFolder>,
    /// The temporary folders, that for artifacts, and the engine's.
    pub(super) mounts: Vec<Mount>,
}

impl Folders {
    pub(super) fn new(plan: &Plan, resources: &Resources, phase: Phase) -> Result<Self> {
        let folder = |name, kind| resources.folder(&format!("{phase}-{name}"), kind);
        let (artifacts, mut mounts) =
            (folder("artifacts", Folder::Agent)?, resources.temporary_folders(phase.as_str())?);
        mounts.push(artifacts.at(ARTIFACTS));
        let engine = plan.engine.as_ref().map(|engine| engine.folders(resources, phase.as_str()));
        let (containers, engines) = engine.transpose()?.unzip();
        mounts.extend(engines.into_iter().flatten());
        let is_locked = plan.pinned.environment.lock == Lock::Files;
        Ok(Self {
            repo: folder("repo", if is_locked { Folder::Locked } else { Folder::Agent })?,
            home: folder("home", Folder::Agent)?,
            image: plan
                .image
                .digest
                .as_ref()
                .map(|_| folder("image", Folder::Locked))
                .transpose()?,
            artifacts,
            containers,
            mounts,
        })
    }
}

/// What setup leaves for the later phases, topmost first. Without setup it is empty.
#[derive(Default)]
pub(super) struct Layers {
    pub(super) repo: Vec<Layer>,
    pub(super) home: Vec<Layer>,
    pub(super) image: Vec<Layer>,
    /// What those do to the image's entries.
    pub(super) changes: Changes,
    pub(super) containers: Option<Layer>,
    /// What it wrote to `$RUNNERD_ENV`.
    pub(super) exported: Variables,
    /// Keeps the layers in the cache.
    pub(super) _snapshot: Option<Snapshot>,
}

pub(super) fn shared(folders: Vec<PathBuf>) -> Vec<Layer> {
    folders.into_iter().map(Layer::Shared).collect()
}

/// Its tree stays readable when the sandbox's processes are gone.
pub(super) struct Workspace {
    /// The owners of its files.
    pub(super) group: Arc<Group>,
    /// When its time is up.
    pub(super) deadline: Instant,
    pub(super) folders: Folders,
    pub(super) sandbox: Sandbox,
    had_setup: bool,
}

impl Workspace {
    /// `more` is what only this phase sees.
    pub(super) fn start(
        plan: &Plan,
        resources: &Resources,
        (folders, layers): (Folders, &Layers),
        more: Vec<Mount>,
        deadline: Instant,
    ) -> Result<Self> {
        let Folders { repo, home, image, mounts, .. } = &folders;
        let lower = [layers.repo.clone(), shared(plan.checkout.layers())].concat();
        let overlay = |lower, upper: Option<&PathBuf>, at: Option<&str>| Mount::Overlay {
            overlay: Overlay { lower, upper: upper.cloned() },
            at: at.map(Into::into),
        };
        let workdir = plan.pinned.environment.workdir.as_str();
        let mut own = vec![overlay(lower.clone(), Some(&repo.name), Some(workdir))];
        let had_setup = !layers.repo.is_empty();
        if !had_setup {
            own.push(home.at(HOME));
        } else {
            own.extend([
                overlay(lower, None, None),
                overlay(layers.home.clone(), Some(&home.name), Some(HOME)),
            ]);
        }
        own.extend(mounts.iter().chain(&plan.fixtures).cloned().chain(more));
        let at = containers::KEPT.into();
        own.extend(layers.containers.clone().map(|layer| Mount::Layer {
            layer,
            at,
            for_engine: false,
        }));
        let image_writes = image
            .as_ref()
            .map(|upper| Overlay { lower: layers.image.clone(), upper: Some(upper.name.clone()) });
        let sandbox = resources
            .start(plan.root.with(image_writes.zip(Some(&layers.changes)), own), plan.access())?;
        sandbox.overlay(0).ok_or_else(|| failed("the sandbox has no workspace"))?;
        Ok(Self { group: resources.group.clone(), deadline, folders, sandbox, had_setup })
    }

    /// The repository as the sandbox sees it.
    pub(super) fn merged(&self) -> BorrowedFd<'_> {
        self.sandbox.overlay(0).expect("its start found the workspace")
    }

    pub(super) fn tree(&self) -> Tree<'_> {
        let after_setup = self.sandbox.overlay(1).filter(|_| self.had_setup);
        Tree { merged: self.merged(), upper: self.folders.repo.dir.as_fd(), after_setup }
    }
}
