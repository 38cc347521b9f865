//! Uids, cgroups, networks, disks and the processes in them.

use std::io;
use std::net::SocketAddrV4;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex};

use rustix::fs::{Gid, Mode, Uid, fchmod, fchown, fstat, mkdirat};
use sandbox::{Cgroup, Cgroups, Confinement, Ids, Limits, Mount, Network, Process, Role, Waiting};

use super::files::open_folder;
use super::{Answer, Server, answer};
use crate::bounds::{Bounds, refuse};
use crate::endpoint::Endpoint;
use crate::request::{Folder, Id, Usage};

/// Here and below, the fields are dropped in order.
struct Group {
    loading: Mutex<Vec<Waiting>>,
    cgroup: Cgroup,
    ids: Ids,
}

pub(super) struct Frozen(Arc<Group>);

impl Drop for Frozen {
    fn drop(&mut self) {
        // This fails only if the cgroup is gone, and its processes with it.
        let _ = self.0.cgroup.set_frozen(false);
    }
}

struct Disk {
    disk: sandbox::Disk,
    device: u64,
}

struct Confined {
    process: Process,
    /// Each with its device number.
    overlays: Vec<(OwnedFd, u64)>,
    _disk: Option<Arc<Disk>>,
    _groups: [Option<Arc<Group>>; 2],
}

impl Server {
    fn confining(&self) -> io::Result<(&Bounds, &Cgroups)> {
        let both = self.bounds.as_ref().and_then(|bounds| Some((bounds, bounds.cgroups.as_ref()?)));
        both.map_or_else(|| refuse("to confine anything for this command"), Ok)
    }

    fn sources(&self) -> io::Result<sandbox::Sources> {
        let mut sources = self.confining()?.0.sources.clone();
        let reloaded = self.reloaded.read().map_err(|_| io::ErrorKind::Other)?;
        sources.named.extend(reloaded.values().flat_map(|bounds| bounds.sources.named.clone()));
        Ok(sources)
    }

    pub(super) fn sweep_cgroups(&self) -> io::Result<()> {
        self.confining().iter().for_each(|(_, cgroups)| cgroups.sweep());
        Ok(())
    }

    pub(super) fn group(&self, limits: Limits, roles: &[Role], is_wide: bool) -> Answer {
        let (_, cgroups) = self.confining()?;
        let loading =
            roles.iter().map(|&role| Waiting::spawn(role)).collect::<Result<Vec<_>, _>>()?.into();
        answer(
            self.objects.add(Group {
                ids: Ids::lease(is_wide)?,
                cgroup: cgroups.create(limits)?,
                loading,
            }),
            [],
        )
    }

    pub(super) fn usage(&self, group: Id) -> Answer {
        let cgroup = &self.objects.get::<Group>(group)?.cgroup;
        let (memory_kills, refused_forks) = (cgroup.memory_kills(), cgroup.refused_forks());
        let [peak_memory, cpu_microseconds] = cgroup.used();
        answer(Usage { memory_kills, refused_forks, peak_memory, cpu_microseconds }, [])
    }

    pub(super) fn freeze(&self, group: Id) -> Answer {
        let frozen = Frozen(self.objects.get(group)?);
        frozen.0.cgroup.set_frozen(true)?;
        answer(self.objects.add(frozen), [])
    }

    pub(super) fn network(&self, engine: Option<Id>) -> Answer {
        let engine = engine.map(|group| self.objects.get::<Group>(group)).transpose()?;
        answer(self.objects.add(Network::new(engine.as_ref().map(|group| &group.ids))?), [])
    }

    pub(super) fn sockets(&self, network: Id, endpoints: &[Endpoint]) -> Answer {
        let network = self.objects.get::<Network>(network)?;
        answer(
            (),
            network
                .enter(|| endpoints.iter().map(Endpoint::open).collect::<io::Result<Vec<_>>>())?,
        )
    }

    pub(super) fn redirect(&self, network: Id, from: SocketAddrV4, [to]: [OwnedFd; 1]) -> Answer {
        answer((), [self.objects.get::<Network>(network)?.redirect(from, to.as_fd())?])
    }

    pub(super) fn disk(&self, bytes: u64) -> Answer {
        let (disk, beneath) = sandbox::Disk::new(&self.confining()?.0.sources.state, bytes)?;
        let root = disk.root().try_clone_to_owned()?;
        answer(self.objects.add(Disk { device: fstat(&root)?.st_dev, disk }), [root, beneath])
    }

    pub(super) fn folder(&self, disk: Id, group: Id, name: &str, kind: Folder) -> Answer {
        let (disk, ids) =
            (&self.objects.get::<Disk>(disk)?.disk, &self.objects.get::<Group>(group)?.ids);
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return refuse(format_args!("{name:?} as a folder's name"));
        }
        let (owner, group, mode) = match kind {
            Folder::Agent => (ids.agent(), ids.agent(), 0o755),
            Folder::Private => (ids.agent(), ids.agent(), 0o700),
            Folder::Shared => (ids.base(), ids.base(), 0o1777),
            Folder::Locked => (ids.base(), ids.agent(), 0o1775),
        };
        mkdirat(disk.root(), name, Mode::RWXU)?;
        let folder = open_folder(disk.root(), name.as_bytes())?;
        fchown(&folder, Some(Uid::from_raw(owner)), Some(Gid::from_raw(group)))?;
        fchmod(&folder, Mode::from_raw_mode(mode))?;
        answer((), [folder])
    }

    pub(super) fn start(
        &self,
        (role, access): (Role, sandbox::Access),
        group: Id,
        [network, disk, reads_for]: [Option<Id>; 3],
        mounts: Vec<Mount>,
        descriptors: &[OwnedFd],
    ) -> Answer {
        let group = self.objects.get::<Group>(group)?;
        let network = network.map(|id| self.objects.get::<Network>(id)).transpose()?;
        let disk = disk.map(|id| self.objects.get::<Disk>(id)).transpose()?;
        let guest = reads_for.map(|id| self.objects.get::<Group>(id)).transpose()?;
        let ready = group
            .loading
            .lock()
            .ok()
            .and_then(|mut all| all.extract_if(.., |one| one.role == role).next());
        let within = Confinement {
            ids: &group.ids,
            cgroup: &group.cgroup,
            network: network.as_deref(),
            disk: disk.as_ref().map(|disk| &disk.disk),
            reads_for: guest.as_ref().map(|guest| &guest.ids),
            sources: self.sources()?,
            access,
        };
        let waiting = ready.map_or_else(|| Waiting::spawn(role), Ok)?;
        let (process, control, roots) = waiting.confine(within, mounts, descriptors)?;
        let keep = |root: &OwnedFd| Ok((root.try_clone()?, fstat(root)?.st_dev));
        let overlays = roots.iter().map(keep).collect::<io::Result<_>>()?;
        let confined = Confined { process, overlays, _disk: disk, _groups: [Some(group), guest] };
        answer(self.objects.add(confined), [control.into()].into_iter().chain(roots))
    }

    pub(super) fn kill(&self, process: Id) -> io::Result<()> {
        self.objects.get::<Confined>(process).map(|confined| confined.process.kill())
    }

    /// Whether a device is one of the scratch disks, or of the sandboxes' overlays.
    pub(super) fn is_workspace(&self, device: u64) -> bool {
        self.objects.any(|disk: &Disk| disk.device == device)
            || self.objects.any(|one: &Confined| one.overlays.iter().any(|(_, of)| *of == device))
    }
}
