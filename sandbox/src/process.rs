//! The monitor's handles on confined processes.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::{Mutex, PoisonError};

use nix::sched::{CloneFlags, unshare};

use crate::cgroup::{Cgroup, Member};
use crate::error::{Error, Result, Step};
use crate::network::on_own_thread;
use crate::plan::{Mount, Sources};
use crate::protocol::{Build, Built};
use crate::role::Kind;
use crate::{Access, Disk, Ids, Network, Role, channel};

/// What a confined process belongs to.
pub struct Confinement<'a> {
    /// Its host uids.
    pub ids: &'a Ids,
    /// Its limits.
    pub cgroup: &'a Cgroup,
    /// A helper without one keeps the host's. A jail always gets an empty one.
    pub network: Option<&'a Network>,
    pub disk: Option<&'a Disk>,
    /// For a jail: a sandbox whose files it can read, as far as its descriptors lead to them.
    pub reads_for: Option<&'a Ids>,
    pub sources: Sources,
    /// For a sandbox.
    pub access: Access,
}

/// A process that waits to be confined. It loads the binary while its caller goes on.
pub struct Waiting {
    pub role: Role,
    process: Process,
    control: UnixStream,
}

/// This binary as the first process of a PID namespace. Dropping it kills them all.
pub struct Process(Mutex<Child>);

impl Waiting {
    pub fn spawn(role: Role) -> Result<Self> {
        let (control, theirs) = UnixStream::pair().step("make a control socket")?;
        let child = on_own_thread(|| {
            unshare(CloneFlags::CLONE_NEWPID)?;
            std::process::Command::new("/proc/self/exe")
                .arg0("runnerd")
                .arg(role.argument())
                .env_clear()
                .stdin(OwnedFd::from(theirs))
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
        })
        .step("start a process in a new PID namespace")?;
        Ok(Self { role, process: Process(child.into()), control })
    }

    /// Returns the process, its control socket, and the root of each overlay, which stays readable
    /// when the process is gone. A helper or a jail gets `descriptors` from [`enter`](crate::enter).
    /// It is not waited for: its [`Built`] is the first thing on the socket. A sandbox takes one
    /// descriptor or none: the control socket of an engine's init.
    pub fn confine(
        self,
        within: Confinement<'_>,
        mounts: Vec<Mount>,
        descriptors: &[OwnedFd],
    ) -> Result<(Process, UnixStream, Vec<OwnedFd>)> {
        let Confinement { ids, cgroup, network, disk, reads_for, sources, access } = within;
        let kind = self.role.kind();
        let is_sandbox = kind == Kind::Sandbox;
        let engine = match (network, descriptors) {
            _ if !is_sandbox => None,
            (Some(_), []) => None,
            (Some(network), [_]) => Some(network.engine(ids)?),
            _ => return Err(Error("a sandbox needs a network, and takes only a socket".into())),
        };
        // A jail's capabilities cover the files of the ids that are mapped.
        let guest = reads_for.filter(|_| !is_sandbox).map(|ids| ids.map(crate::LAST_WIDE_ID + 1));
        // Only a jail's filter keeps what it writes there from becoming set-uid.
        if kind != Kind::Jail && mounts.iter().any(|mount| matches!(mount, Mount::Shared { .. })) {
            return Err(Error("only a jail is shown a folder with its owners mapped".into()));
        }
        let build = Build {
            host_id: if kind == Kind::Helper { ids.helper() } else { ids.base() },
            reads_only: guest.is_some(),
            id_map: ids.map(0) + &guest.unwrap_or_default(),
            access,
            cgroups: cgroup.join_files(if is_sandbox { Member::Sandbox } else { Member::Helper }),
            cgroup_views: if is_sandbox { cgroup.views() } else { Vec::new() },
            cpus: cgroup.affinity.cpus.clone(),
            joins_network: network.is_some(),
            disk: disk.map(|disk| disk.device().to_owned()),
            mounts,
            sources,
        };
        let passed = network.map(Network::namespace).into_iter().chain(engine);
        let passed: Vec<_> = passed.chain(descriptors.iter().map(AsFd::as_fd)).collect();
        channel::send(&self.control, &build, &passed).step("build the sandbox")?;
        let built = is_sandbox.then(|| channel::receive::<Built>(&self.control)).transpose();
        let (built, overlays) = built.step("build the sandbox")?.unwrap_or((Ok(()), Vec::new()));
        built.map(|()| (self.process, self.control, overlays))
    }
}

impl Process {
    /// Returns when all its processes are dead: the kernel lets the first process of a namespace be
    /// reaped only after the others. It must not be frozen.
    pub fn kill(&self) {
        let mut child = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // Both fail only for a child that is already gone.
        let _ = child.kill();
        let _ = child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
