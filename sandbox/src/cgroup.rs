//! Limits on memory, processes and CPU, under cgroup v2, v1 and hybrid.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::affinity::Affinity;
use crate::error::{Error, Result, Step};

const PREFIX: &str = "runnerd-";
const CONTROLLERS: [&str; 3] = ["memory", "pids", "cpu"];
const CPU_PERIOD: f64 = 100_000.0;

/// What the processes of one group may use together.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    /// Bytes of memory, with no swap on top.
    pub memory: u64,
    /// Processes and threads.
    pub pids: u32,
    /// CPU time, in cores.
    pub cpus: f64,
}

/// Where this process makes its groups.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cgroups {
    pub folders: Folders,
    /// The same in every sandbox.
    pub covered: Vec<View>,
}

/// A folder of the host's cgroups, to be mounted read-only at `/sys/fs/cgroup/NAME`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub source: PathBuf,
    pub name: String,
    /// It limits nothing, so it is only in the mount table, and an empty folder hides it.
    pub covered: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Folders {
    V1 { memory: PathBuf, pids: PathBuf, cpu: PathBuf, cpuacct: PathBuf, freezer: PathBuf },
    V2(PathBuf),
}

/// Both kinds share the limits, but only the sandbox is ever frozen.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Member {
    Sandbox,
    Helper,
}

impl Folders {
    /// Controllers that are mounted together have one folder.
    fn all(&self) -> Vec<&Path> {
        let mut all: Vec<&Path> = match self {
            Self::V1 { memory, pids, cpu, cpuacct, freezer } => {
                vec![memory, pids, cpu, cpuacct, freezer]
            }
            Self::V2(folder) => vec![folder],
        };
        all.sort_unstable();
        all.dedup();
        all
    }

    fn join(&self, name: &str) -> Self {
        match self {
            Self::V1 { memory, pids, cpu, cpuacct, freezer } => Self::V1 {
                memory: memory.join(name),
                pids: pids.join(name),
                cpu: cpu.join(name),
                cpuacct: cpuacct.join(name),
                freezer: freezer.join(name),
            },
            Self::V2(folder) => Self::V2(folder.join(name)),
        }
    }
}

impl Cgroups {
    /// Makes a group, which is removed when the value is dropped.
    pub fn create(&self, limits: Limits) -> Result<Cgroup> {
        let name = format!("{PREFIX}{:016x}", crate::sys::random().step("name a cgroup")?);
        let mut group = Cgroup {
            folders: self.folders.join(&name),
            covered: self.covered.clone(),
            affinity: Affinity::lease(limits.cpus.ceil() as usize)?,
            locks: vec![],
        };
        group
            .covered
            .iter_mut()
            .filter(|it| it.name == "cpuacct")
            .for_each(|it| it.source.push(&name));
        for folder in group.folders.all() {
            let lock = make_locked(folder).step(format_args!("make {}", folder.display()))?;
            group.locks.push(lock);
        }
        group.limit(limits)?;
        Ok(group)
    }

    /// Removes the groups whose runner is dead.
    pub fn sweep(&self) {
        let mut dead = Vec::new();
        for parent in self.folders.all() {
            let Ok(guard) = File::open(parent) else { continue };
            let Ok(entries) = guard.lock().and_then(|()| fs::read_dir(parent)) else { continue };
            for entry in entries.flatten() {
                let ours = entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes());
                if ours && File::open(entry.path()).is_ok_and(|group| group.try_lock().is_ok()) {
                    // On v1 a frozen process outlives even SIGKILL.
                    let _ = write(&entry.path(), "freezer.state", "THAWED");
                    dead.push(entry.path());
                }
            }
        }
        // Only now, with every hierarchy thawed and no parent locked. Names are never used again.
        dead.iter().for_each(|group| remove(group));
    }
}

/// A group is in use while its folder is locked. The parent's lock keeps a sweep from finding it
/// between the two steps.
fn make_locked(folder: &Path) -> std::io::Result<File> {
    let parent = File::open(folder.parent().unwrap_or(folder))?;
    parent.lock_shared()?;
    fs::create_dir(folder)?;
    let lock = File::open(folder)?;
    lock.lock()?;
    Ok(lock)
}

/// One group. Its processes must be dead before it is dropped.
#[derive(Debug)]
pub struct Cgroup {
    folders: Folders,
    covered: Vec<View>,
    pub(crate) affinity: Affinity,
    locks: Vec<File>,
}

impl Cgroup {
    fn limit(&self, limits: Limits) -> Result<()> {
        let quota = (limits.cpus * CPU_PERIOD) as u64;
        match &self.folders {
            Folders::V1 { memory, pids, cpu, .. } => {
                set(memory, "memory.limit_in_bytes", limits.memory)?;
                forbid_swap(memory, "memory.memsw.limit_in_bytes", limits.memory)?;
                set(pids, "pids.max", limits.pids)?;
                match write(cpu, "cpu.cfs_quota_us", &quota.to_string()) {
                    // v1 refuses a quota above the parent's, which then is the tighter limit.
                    Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
                    result => result.step("set cpu.cfs_quota_us"),
                }
            }
            Folders::V2(folder) => {
                hand_out(folder)?;
                for leaf in LEAVES {
                    fs::create_dir(folder.join(leaf))
                        .step(format_args!("make the {leaf} cgroup"))?;
                }
                // The sandbox sees only its leaf, so the leaf states the limits again.
                [folder, &folder.join(LEAVES[0])].into_iter().try_for_each(|folder| {
                    set(folder, "memory.max", limits.memory)?;
                    forbid_swap(folder, "memory.swap.max", 0)?;
                    set(folder, "pids.max", limits.pids)?;
                    set(folder, "cpu.max", format_args!("{quota} {CPU_PERIOD}"))
                })
            }
        }
    }

    /// The files that a single-threaded process writes "0" to, to join.
    pub(crate) fn join_files(&self, member: Member) -> Vec<PathBuf> {
        match &self.folders {
            // Moving one's own thread skips a kernel-wide lock that costs milliseconds.
            Folders::V1 { memory, pids, cpu, cpuacct, freezer } => [memory, pids, cpu, cpuacct]
                .into_iter()
                .chain((member == Member::Sandbox).then_some(freezer))
                .map(|folder| folder.join("tasks"))
                .collect(),
            Folders::V2(folder) => vec![folder.join(LEAVES[member as usize]).join("cgroup.procs")],
        }
    }

    /// What a sandbox sees of its groups.
    pub(crate) fn views(&self) -> Vec<View> {
        let own = match &self.folders {
            Folders::V1 { memory, pids, cpu, .. } => {
                vec![("memory", memory.clone()), ("pids", pids.clone()), ("cpu", cpu.clone())]
            }
            Folders::V2(folder) => vec![("", folder.join(LEAVES[0]))],
        };
        let view = |(name, source): (&str, _)| View { source, name: name.into(), covered: false };
        own.into_iter().map(view).chain(self.covered.clone()).collect()
    }

    /// How many processes the kernel has killed at the memory limit.
    pub fn memory_kills(&self) -> u64 {
        match &self.folders {
            Folders::V1 { memory, .. } => counter(&memory.join("memory.oom_control"), "oom_kill"),
            Folders::V2(folder) => counter(&folder.join("memory.events"), "oom_kill"),
        }
    }

    /// The most memory in use at once, and the microseconds of CPU, where the kernel counts them.
    pub fn used(&self) -> [Option<u64>; 2] {
        let read = |file: PathBuf| fs::read_to_string(file).ok()?.trim().parse::<u64>().ok();
        match &self.folders {
            Folders::V1 { memory, cpuacct, .. } => [
                read(memory.join("memory.max_usage_in_bytes")),
                read(cpuacct.join("cpuacct.usage")).map(|nanoseconds| nanoseconds / 1000),
            ],
            Folders::V2(at) => {
                [read(at.join("memory.peak")), Some(counter(&at.join("cpu.stat"), "usage_usec"))]
            }
        }
    }

    /// How many forks the kernel has refused at the process limit.
    pub fn refused_forks(&self) -> u64 {
        let refused = |folder: &Path| counter(&folder.join("pids.events"), "max");
        match &self.folders {
            Folders::V1 { pids, .. } => refused(pids),
            // Older kernels count a refusal only in the group of the process that forked.
            Folders::V2(folder) => {
                refused(folder).max(LEAVES.iter().map(|leaf| refused(&folder.join(leaf))).sum())
            }
        }
    }

    /// The file that freezes or thaws the sandbox, and the word to write there.
    fn freezer(&self, frozen: bool) -> (PathBuf, &'static str) {
        match &self.folders {
            Folders::V1 { freezer, .. } => {
                (freezer.join("freezer.state"), if frozen { "FROZEN" } else { "THAWED" })
            }
            Folders::V2(folder) => {
                (folder.join(LEAVES[0]).join("cgroup.freeze"), if frozen { "1" } else { "0" })
            }
        }
    }

    /// A freeze returns when every process has stopped.
    pub fn set_frozen(&self, frozen: bool) -> Result<()> {
        let (file, word) = self.freezer(frozen);
        fs::write(&file, word).step(format_args!("write {word} to {}", file.display()))?;
        let has_stopped = || match &self.folders {
            Folders::V1 { .. } => fs::read_to_string(&file).is_ok_and(|state| state.trim() == word),
            Folders::V2(_) => counter(&file.with_file_name("cgroup.events"), "frozen") == 1,
        };
        match !frozen || soon(has_stopped) {
            true => Ok(()),
            false => Err(Error("cannot freeze the sandbox: a process will not stop".into())),
        }
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        self.folders.all().into_iter().take(self.locks.len()).for_each(remove);
    }
}

/// The v2 groups that hold processes, in the order of [`Member`].
const LEAVES: [&str; 2] = ["sandbox", "helper"];

/// A group stays busy for a moment after its last process is reaped. What is left is swept later.
fn remove(group: &Path) {
    for folder in LEAVES.map(|leaf| group.join(leaf)).iter().map(PathBuf::as_path).chain([group]) {
        soon(|| !fs::remove_dir(folder).is_err_and(|e| e.kind() == ErrorKind::ResourceBusy));
    }
}

pub fn missing_controller(group: &Path) -> Option<&'static str> {
    let offered = fs::read_to_string(group.join("cgroup.controllers")).unwrap_or_default();
    CONTROLLERS.into_iter().find(|wanted| !offered.split_whitespace().any(|name| name == *wanted))
}

/// The kernel's own words for the two usual failures are "no such file" and "busy".
pub fn hand_out(group: &Path) -> Result<()> {
    let shown = group.display();
    if let Some(name) = missing_controller(group) {
        return Err(Error(format!(
            "the cgroup {shown} lacks the {name} controller, and limits need it; delegate it to \
             that group, or boot with cgroup_enable={name}"
        )));
    }
    let all = CONTROLLERS.map(|name| format!("+{name}")).join(" ");
    match write(group, "cgroup.subtree_control", &all) {
        Err(cause) if cause.kind() == ErrorKind::ResourceBusy => Err(Error(format!(
            "the cgroup {shown} cannot hand out controllers while other processes are in it; move \
             them to a group beneath it, or start runnerd as the container's only process"
        ))),
        done => done.step(format_args!("hand out the controllers of {shown}")),
    }
}

pub fn soon(done: impl Fn() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(5);
    while !done() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    true
}

/// The file is missing where the kernel does not count swap, which matters only if there is any.
fn forbid_swap(folder: &Path, file: &str, value: u64) -> Result<()> {
    let no_swap = || fs::read_to_string("/proc/swaps").unwrap_or_default().lines().count() < 2;
    if !folder.join(file).exists() && no_swap() {
        return Ok(());
    }
    set(folder, file, value).step("keep swap within limits.memory (boot with swapaccount=1)")
}

fn write(folder: &Path, file: &str, value: &str) -> std::io::Result<()> {
    use std::io::Write;
    File::options().write(true).open(folder.join(file))?.write_all(value.as_bytes())
}

pub fn set(folder: &Path, file: &str, value: impl std::fmt::Display) -> Result<()> {
    write(folder, file, &value.to_string())
        .step(format_args!("write {value} to {}", folder.join(file).display()))
}

fn counter(file: &Path, key: &str) -> u64 {
    let text = fs::read_to_string(file).unwrap_or_default();
    text.lines().find_map(|line| line.strip_prefix(key)?.trim().parse().ok()).unwrap_or(0)
}
