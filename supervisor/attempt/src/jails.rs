//! Starting the jails in which commits are checked out, changes read and images unpacked.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use bytesize::ByteSize;
use images::Image;
use jail::{Launcher, Needs, Process};
use sandbox::{Cgroup, Cgroups, Confinement, Ids, Jail, Limits, Mount};

use crate::Runner;
use crate::error::Result;
use crate::request::random_hex;
use crate::rootfs::RootFs;

/// The agent chooses what the gate reads, so the gate gets what the agent had, and at least this.
const GATE_MEMORY: ByteSize = ByteSize::mib(192);
/// A large commit or layer needs this much, however little an agent does.
const UNPACKING_MEMORY: ByteSize = ByteSize::gib(2);
/// The job, git, and what git starts.
const PIDS: u32 = 64;

/// Jails with no program but runnerd's own.
#[derive(Clone)]
struct Bare {
    cgroups: Cgroups,
    limits: Limits,
    floor: ByteSize,
}

/// Jails that have the host's programs too, for git.
pub(crate) struct GitJails<'a> {
    runner: &'a Runner,
    /// The sandbox whose files they read. Without one, they write a checkout.
    reads_for: Option<&'a Ids>,
}

impl Runner {
    pub(crate) fn checkout_jails(&self) -> GitJails<'_> {
        GitJails { runner: self, reads_for: None }
    }

    pub(crate) fn gate_jails<'a>(&'a self, agent: &'a Ids) -> GitJails<'a> {
        GitJails { runner: self, reads_for: Some(agent) }
    }

    /// The image store, able to import and pull.
    pub fn images_to_add_to(&self) -> Result<images::Store> {
        Ok(self.state().images()?.with_jails(self.bare_jails(UNPACKING_MEMORY)?))
    }

    fn bare_jails(&self, floor: ByteSize) -> Result<Bare> {
        let attempts = &self.config().limits;
        let memory = attempts.memory.max(floor).as_u64();
        let limits = Limits { memory, pids: PIDS, cpus: attempts.cpus.max(1.0) };
        Ok(Bare { cgroups: self.cgroups()?.clone(), limits, floor })
    }
}

impl Bare {
    fn start_on(
        &self,
        root: Option<RootFs>,
        reads_for: Option<&Ids>,
        needs: &Needs<'_>,
    ) -> Result<Running> {
        let shared =
            |writable| move |folder: &PathBuf| Mount::Shared { folder: folder.clone(), writable };
        let mut mounts = root.as_ref().map(|root| root.with(None, [])).unwrap_or_default();
        mounts.extend(
            needs.read.iter().map(shared(false)).chain(needs.write.iter().map(shared(true))),
        );
        let (ids, cgroup) = (Ids::lease()?, self.cgroups.create(&random_hex::<8>(), self.limits)?);
        let within = Confinement { ids: &ids, cgroup: &cgroup };
        let jail = Jail::for_files(needs.role, within, reads_for, mounts, &needs.descriptors)?;
        let memory = ByteSize(self.limits.memory);
        let limit = match memory > self.floor {
            true => format!("limits.memory, {memory}"),
            false => format!("{memory}, the least that it gets whatever limits.memory is"),
        };
        Ok(Running { jail, cgroup, limit, _ids: ids, _root: root })
    }
}

impl Launcher for Bare {
    fn start(&self, needs: &Needs<'_>) -> jail::Result<Box<dyn Process>> {
        boxed(self.start_on(None, None, needs))
    }
}

impl Launcher for GitJails<'_> {
    fn start(&self, needs: &Needs<'_>) -> jail::Result<Box<dyn Process>> {
        let floor = self.reads_for.map_or(UNPACKING_MEMORY, |_| GATE_MEMORY);
        let start = || {
            let root = RootFs::new(self.runner, &Image::host()?, &[], None)?;
            self.runner.bare_jails(floor)?.start_on(Some(root), self.reads_for, needs)
        };
        boxed(start())
    }
}

/// A host that cannot make a jail is unfit, as is one that cannot make a sandbox.
fn boxed(started: Result<Running>) -> jail::Result<Box<dyn Process>> {
    match started {
        Ok(running) => Ok(Box::new(running)),
        Err(crate::Error::Invalid(why)) => Err(jail::Error::Invalid(why)),
        Err(error) => Err(jail::Error::Failed(error.to_string())),
    }
}

/// The fields are dropped in order: the processes die before their cgroup and uids go.
struct Running {
    jail: Jail,
    cgroup: Cgroup,
    limit: String,
    _ids: Ids,
    _root: Option<RootFs>,
}

impl Process for Running {
    fn socket(&self) -> &UnixStream {
        self.jail.control()
    }

    fn exceeded(&self) -> Option<String> {
        (self.cgroup.memory_kills() > 0).then(|| self.limit.clone())
    }
}
