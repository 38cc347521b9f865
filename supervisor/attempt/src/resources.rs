//! What the host gives one attempt or service: uids, limits, a network and a disk.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use monitor_client::{Access, Disk, Folder, Group, Limits, Mount, Network, Role, Sandbox};

use crate::Runner;
use crate::error::{Context, Result};
use crate::places::RUNTIME_DIR;
use crate::threads::in_parallel;

pub(crate) struct Resources {
    pub(crate) disk: Disk,
    pub(crate) network: Network,
    pub(crate) group: Arc<Group>,
}

/// What only some attempts need.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Extent {
    #[default]
    Usual,
    /// Ids for every user of an image.
    WideIds,
    /// Those, and a network that a container engine may add to.
    Engine,
}

/// A folder at the top of the disk.
pub(crate) struct ScratchFolder {
    pub(crate) name: PathBuf,
    pub(crate) dir: File,
}

impl ScratchFolder {
    pub(crate) fn at(&self, place: &str) -> Mount {
        Mount::Scratch { folder: self.name.clone(), at: place.into() }
    }
}

impl Resources {
    /// The disk is the slowest part, so `meanwhile` runs as soon as the rest is there.
    pub(crate) fn new<T>(
        runner: &Runner,
        roles: &[Role],
        extent: Extent,
        meanwhile: impl FnOnce(&Group, &Network) -> Result<T>,
    ) -> Result<(T, Self)> {
        let limits = &runner.config().limits;
        let disk = || Ok(Disk::new(limits.disk.as_u64())?);
        let (disk, rest) = in_parallel(disk, || -> Result<_> {
            let limits =
                Limits { memory: limits.memory.as_u64(), pids: limits.pids, cpus: limits.cpus };
            let group = || Group::with_ids(limits, roles, extent != Extent::Usual);
            let (network, group) = match extent {
                Extent::Engine => {
                    let group = group()?;
                    (Network::new(Some(&group))?, group)
                }
                _ => {
                    let (network, group) = in_parallel(|| Ok(Network::new(None)?), group);
                    (network?, group?)
                }
            };
            Ok((meanwhile(&group, &network)?, group, network))
        });
        let (made, group, network) = rest?;
        Ok((made, Self { disk: disk?, network, group: group.into() }))
    }

    pub(crate) fn folder(&self, name: &str, kind: Folder) -> Result<ScratchFolder> {
        let dir = self.disk.folder(&self.group, name, kind);
        Ok(ScratchFolder {
            name: name.into(),
            dir: dir.context("make a folder on the scratch disk")?,
        })
    }

    /// A fresh `/tmp`, `/var/tmp` and `$XDG_RUNTIME_DIR`, whose folders start with `prefix`.
    pub(crate) fn temporary_folders(&self, prefix: &str) -> Result<Vec<Mount>> {
        let folders = [
            ("tmp", "/tmp", Folder::Shared),
            ("var-tmp", "/var/tmp", Folder::Shared),
            ("run", RUNTIME_DIR, Folder::Private),
        ];
        let mount = |(name, at, kind)| Ok(self.folder(&format!("{prefix}-{name}"), kind)?.at(at));
        folders.into_iter().map(mount).collect()
    }

    pub(crate) fn start(&self, mounts: Vec<Mount>, access: Access) -> Result<Sandbox> {
        Ok(Sandbox::start((&self.group, &self.network, &self.disk), mounts, access)?)
    }
}
