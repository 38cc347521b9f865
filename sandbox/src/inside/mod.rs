//! The confined side: from a fresh root process to an init, a helper or a jail, in kernel order.

mod cgroupfs;
mod devices;
mod engine;
pub(crate) mod identity;
mod init;
mod root;
mod sources;
mod supervisor;

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::sched::{CloneFlags, setns, unshare};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub use self::supervisor::{Unconfined, become_supervisor};
use crate::error::{Result, Step};
use crate::protocol::{Build, Built};
use crate::role::{Kind, Role};
use crate::{Access, affinity, channel, seccomp, sys};

/// What every sandbox calls itself.
pub const HOSTNAME: &str = "sandbox";

/// Confines this process, and returns its control socket and descriptors. With `None` it must exit:
/// the monitor has been told why, or it was an init and its life is over.
pub fn enter(role: Role) -> Option<(UnixStream, Vec<OwnedFd>)> {
    sys::close_inherited().ok()?;
    let control = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned().ok()?);
    let (build, mut descriptors) = channel::receive::<Build>(&control).ok()?;
    let network = build.joins_network.then(|| descriptors.remove(0));
    let confined = isolate(&build, network).and_then(|()| match role.kind() {
        Kind::Sandbox => sandbox(&build, std::mem::take(&mut descriptors).try_into().ok()),
        Kind::Helper => helper(&build),
        Kind::Jail => jail(&build),
    });
    let (built, overlays): (Built, _) = match confined {
        Ok(overlays) => (Ok(()), overlays),
        Err(error) => (Err(error), Vec::new()),
    };
    channel::send(&control, &built, &overlays.iter().map(AsFd::as_fd).collect::<Vec<_>>()).ok()?;
    let as_root = build.access == Access::Root;
    drop((built.ok()?, overlays, build));
    match role.kind() {
        Kind::Sandbox => init::serve(&control, as_root).ok().and(None),
        Kind::Helper => Some((control, descriptors)),
        Kind::Jail => exit_at_hang_up(control.try_clone().ok()?).and(Some((control, descriptors))),
    }
}

/// Returns the roots of the overlays.
fn sandbox(build: &Build, engine: Option<[OwnedFd; 2]>) -> Result<Vec<OwnedFd>> {
    nix::unistd::sethostname(HOSTNAME).step("set the host name")?;
    let cgroups = cgroupfs::detach(&build.cgroup_views)?;
    let stage = root::Stage::new()?;
    let proc = stage.mount_proc()?;
    let users = identity::user_namespace(proc.as_fd(), &build.id_map)?;
    let trees =
        stage.gather(build, Some(users.as_fd()), engine.as_ref().map(|it| it[0].as_fd()))?;
    stage.pivot()?;
    // The kernel mounts no second /proc while a part of the first is covered.
    devices::populate(true, build.access == Access::Usual && engine.is_none())?;
    cgroupfs::attach(&build.cgroup_views, cgroups)?;
    let overlays = root::populate(build, trees)?;
    affinity::apply(&build.cpus)?;
    engine.into_iter().try_for_each(|engine| engine::start_init(engine, proc.as_fd()))?;
    identity::become_init(users, proc.as_fd(), build.access)?;
    seccomp::confine_sandbox(build.access)?;
    Ok(overlays)
}

fn helper(build: &Build) -> Result<Vec<OwnedFd>> {
    allow_many_descriptors()?;
    let stage = root::Stage::new()?;
    let trees = stage.gather(build, None, None)?;
    stage.pivot()?;
    root::populate(build, trees)?;
    identity::become_helper(build.host_id)?;
    seccomp::confine_helper().map(|()| Vec::new())
}

fn jail(build: &Build) -> Result<Vec<OwnedFd>> {
    allow_many_descriptors()?;
    unshare(CloneFlags::CLONE_NEWNET).step("make a network namespace")?;
    let stage = root::Stage::new()?;
    let users = identity::user_namespace(stage.mount_proc()?.as_fd(), &build.id_map)?;
    let trees = stage.gather(build, Some(users.as_fd()), None)?;
    stage.pivot()?;
    devices::populate(false, true)?;
    root::populate(build, trees)?;
    identity::become_jail(users, build.reads_only)?;
    seccomp::confine_jail().map(|()| Vec::new())
}

fn allow_many_descriptors() -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })
        .step("raise the limit on descriptors")
}

/// A jail may be busy for long, so a thread ends it as soon as the other end of the socket closes.
fn exit_at_hang_up(control: UnixStream) -> Option<()> {
    let watch = move || {
        let _ = retry_on_intr(|| poll(&mut [PollFd::new(&control, PollFlags::RDHUP)], None));
        std::process::exit(1)
    };
    std::thread::Builder::new().spawn(watch).ok().map(drop)
}

fn isolate(build: &Build, network: Option<OwnedFd>) -> Result<()> {
    // Before the cgroup namespace, whose root is the group that the process is in by then.
    for file in &build.cgroups {
        std::fs::write(file, "0").step(format_args!("join {}", file.display()))?;
    }
    if let Some(network) = network {
        setns(network, CloneFlags::CLONE_NEWNET).step("join the network namespace")?;
    }
    let namespaces = CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS
        | CloneFlags::CLONE_NEWCGROUP;
    unshare(namespaces).step("make mount, IPC, UTS and cgroup namespaces")?;
    // Before any is copied: a mount on the copy of a shared one would show on the host too.
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .step("make the mounts private")?;
    nix::unistd::setsid().step("leave the caller's terminal")?;
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })
        .step("turn off core dumps")?;
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    sys::restore_default_signals();
    Ok(())
}
