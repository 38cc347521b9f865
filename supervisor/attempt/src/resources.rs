//! What the host gives one attempt or service: uids, limits, a network and a disk.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use sandbox::{Cgroup, Confinement, Disk, Ids, Init, Limits, Mount, Network, Sandbox};

use crate::Runner;
use crate::error::{Context, Result};
use crate::request::random_hex;
use crate::rootfs::RUNTIME_DIR;
use crate::threads::in_parallel;

/// Its processes must be dead before it is dropped. The uids are given back last.
pub(crate) struct Resources {
    /// For the first sandbox.
    init: Mutex<Option<Init>>,
    pub(crate) disk: Disk,
    pub(crate) network: Network,
    pub(crate) cgroup: Cgroup,
    pub(crate) ids: Arc<Ids>,
}

/// Who may do what in a new folder of the disk.
#[derive(Clone, Copy)]
pub(crate) enum Folder {
    Agent,
    /// The agent's alone.
    Private,
    /// As `/tmp`.
    Shared,
    /// The agent may add files, and remove only its own.
    Locked,
}

impl Resources {
    /// The disk is the slowest part, so `meanwhile` runs as soon as the rest is there.
    pub(crate) fn new<T>(
        runner: &Runner,
        meanwhile: impl FnOnce(Confinement<'_>, &Network) -> Result<T>,
    ) -> Result<(T, Self)> {
        let limits = &runner.config().limits;
        let disk = || Ok(Disk::new(&runner.state().path().join("disks"), limits.disk.as_u64())?);
        let (disk, rest) = in_parallel(disk, || -> Result<_> {
            let group =
                Limits { memory: limits.memory.as_u64(), pids: limits.pids, cpus: limits.cpus };
            let ids = Ids::lease()?;
            let cgroup = runner.cgroups()?.create(&random_hex::<8>(), group)?;
            let init = Init::spawn()?;
            let network = Network::new()?;
            let made = meanwhile(Confinement { ids: &ids, cgroup: &cgroup }, &network)?;
            Ok((init, ids, cgroup, network, made))
        });
        // After an error they are dropped last to first.
        let (init, ids, cgroup, network, made) = rest?;
        let disk = disk?;
        Ok((made, Self { init: Some(init).into(), disk, network, cgroup, ids: ids.into() }))
    }

    pub(crate) fn confinement(&self) -> Confinement<'_> {
        Confinement { ids: &self.ids, cgroup: &self.cgroup }
    }

    /// Makes a folder at the top of the disk, where no sandbox can write, and returns its name.
    pub(crate) fn folder(&self, name: impl Into<PathBuf>, kind: Folder) -> Result<PathBuf> {
        let (name, init, agent) = (name.into(), self.ids.base(), self.ids.agent());
        let (owner, group, mode) = match kind {
            Folder::Agent => (agent, agent, 0o755),
            Folder::Private => (agent, agent, 0o700),
            Folder::Shared => (init, init, 0o1777),
            Folder::Locked => (init, agent, 0o1775),
        };
        let path = self.disk.path(&name);
        fs::create_dir(&path)
            .and_then(|()| chown(&path, Some(owner), Some(group)))
            .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(mode)))
            .context("make a folder on the scratch disk")?;
        Ok(name)
    }

    pub(crate) fn open(&self, folder: &Path) -> Result<File> {
        File::open(self.disk.path(folder)).context("open a folder of the scratch disk")
    }

    /// A fresh `/tmp`, `/var/tmp` and `$XDG_RUNTIME_DIR`, whose folders start with `prefix`.
    pub(crate) fn temporary_folders(&self, prefix: &str) -> Result<Vec<Mount>> {
        let mount = |(name, at, kind): (&str, &str, _)| {
            let folder = self.folder(format!("{prefix}-{name}"), kind)?;
            Ok(Mount::Scratch { folder, at: at.into() })
        };
        let folders = [
            ("tmp", "/tmp", Folder::Shared),
            ("var-tmp", "/var/tmp", Folder::Shared),
            ("run", RUNTIME_DIR, Folder::Private),
        ];
        folders.into_iter().map(mount).collect()
    }

    pub(crate) fn start(&self, mounts: Vec<Mount>) -> Result<(Sandbox, Vec<std::os::fd::OwnedFd>)> {
        let ready = self.init.lock().ok().and_then(|mut init| init.take());
        let init = ready.map_or_else(Init::spawn, Ok)?;
        Ok(Sandbox::start(init, self.confinement(), &self.network, &self.disk, mounts)?)
    }
}
