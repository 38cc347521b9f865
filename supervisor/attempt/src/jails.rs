//! Starting the jails in which commits are checked out, changes read, setup's result copied and
//! images unpacked.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use bytesize::ByteSize;
use jail::{Launcher, Needs, Process};
use monitor_client::{Group, Jail, Limits, Mount, Role};

use crate::error::Result;
use crate::rootfs::host_programs;
use crate::{Runner, check_can_confine};

/// The agent chooses what the gate reads, so the gate gets what the agent had, and at least this.
const GATE_MEMORY: ByteSize = ByteSize::mib(192);
/// A large commit or layer needs this much, however little an agent does.
const UNPACKING_MEMORY: ByteSize = ByteSize::gib(2);
/// The job, git, and what git starts.
const PIDS: u32 = 64;

/// Jails with no program but runnerd's own.
pub(crate) struct Bare {
    limits: Limits,
    floor: ByteSize,
    /// The uids and the cgroup of a sandbox that is gone. Without them, each jail has its own.
    group: Option<Arc<Group>>,
}

/// Jails that have the host's programs too, for git.
pub(crate) struct GitJails<'a> {
    runner: &'a Runner,
    /// The sandbox whose files they read. Without one, they write a checkout.
    reads_for: Option<&'a Group>,
}

impl Runner {
    pub(crate) fn checkout_jails(&self) -> GitJails<'_> {
        GitJails { runner: self, reads_for: None }
    }

    pub(crate) fn gate_jails<'a>(&'a self, agent: &'a Group) -> GitJails<'a> {
        GitJails { runner: self, reads_for: Some(agent) }
    }

    /// They own what a sandbox of that group wrote.
    pub(crate) fn copy_jails(&self, group: &Arc<Group>) -> Bare {
        Bare { group: Some(group.clone()), ..self.bare_jails(ByteSize(0)) }
    }

    /// The image store, able to import and pull.
    pub fn images_to_add_to(&self) -> Result<images::Store> {
        check_can_confine()?;
        Ok(self.state().images()?.with_jails(self.bare_jails(UNPACKING_MEMORY)))
    }

    fn bare_jails(&self, floor: ByteSize) -> Bare {
        let attempts = &self.config().limits;
        let memory = attempts.memory.max(floor).as_u64();
        Bare {
            limits: Limits { memory, pids: PIDS, cpus: attempts.cpus.max(1.0) },
            floor,
            group: None,
        }
    }
}

impl Bare {
    fn start_on(
        &self,
        mut mounts: Vec<Mount>,
        reads_for: Option<&Group>,
        needs: &Needs<'_>,
    ) -> Result<Running> {
        let shared =
            |writable| move |folder: &PathBuf| Mount::Shared { folder: folder.clone(), writable };
        mounts.extend(
            needs.read.iter().map(shared(false)).chain(needs.write.iter().map(shared(true))),
        );
        let (group, earlier_kills) = match &self.group {
            Some(group) => (group.clone(), group.usage().memory_kills),
            None => {
                // An image's files keep their owners.
                let has_wide_ids = needs.role == Role::Unpack;
                (Group::with_ids(self.limits, &[needs.role], has_wide_ids)?.into(), 0)
            }
        };
        let jail = Jail::start(needs.role, &group, (None, reads_for), mounts, &needs.descriptors)?;
        Jail::wait_until_confined(jail.control())?;
        let memory = ByteSize(self.limits.memory);
        let limit = match memory > self.floor {
            true => format!("limits.memory, {memory}"),
            false => format!("{memory}, the least that it gets whatever limits.memory is"),
        };
        Ok(Running { jail, group, earlier_kills, limit })
    }
}

impl Launcher for Bare {
    fn start(&self, needs: &Needs<'_>) -> jail::Result<Box<dyn Process>> {
        boxed(self.start_on(Vec::new(), None, needs))
    }
}

impl Launcher for GitJails<'_> {
    fn start(&self, needs: &Needs<'_>) -> jail::Result<Box<dyn Process>> {
        let floor = self.reads_for.map_or(UNPACKING_MEMORY, |_| GATE_MEMORY);
        let start = || {
            let programs = host_programs(self.runner.state().path())?;
            self.runner.bare_jails(floor).start_on(programs, self.reads_for, needs)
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

struct Running {
    jail: Jail,
    group: Arc<Group>,
    earlier_kills: u64,
    limit: String,
}

impl Process for Running {
    fn socket(&self) -> &UnixStream {
        self.jail.control()
    }

    fn exceeded(&self) -> Option<String> {
        (self.group.usage().memory_kills > self.earlier_kills).then(|| self.limit.clone())
    }
}
