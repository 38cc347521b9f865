//! Getting a v2 group that may hand out controllers.
//!
//! Under v2 a group with processes in it cannot, so the runner steps down into a leaf of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use sandbox::cgroup::{hand_out, missing_controller, set, soon};
use sandbox::{Error, Result, Step};

use super::OwnGroup;

const LEAF: &str = "runner";

/// The process moves at most once, however many runners it opens.
pub(super) fn parent(find: impl Fn() -> Result<OwnGroup>) -> Result<PathBuf> {
    static SETTLED: Mutex<Option<PathBuf>> = Mutex::new(None);
    let mut settled = SETTLED.lock().unwrap_or_else(PoisonError::into_inner);
    let folder = settled.take().map_or_else(|| settle(find), Ok)?;
    Ok(settled.insert(folder).clone())
}

/// A delegated group, else a transient systemd scope, else a top-level group named `runnerd`.
fn settle(find: impl Fn() -> Result<OwnGroup>) -> Result<PathBuf> {
    let own = find()?;
    let has_systemd = Path::new("/run/systemd/system").exists();
    let is_ours = match has_systemd {
        true => is_delegated(&own.folder),
        false => missing_controller(&own.folder).is_none(),
    };
    if is_ours && is_alone_in(&own.folder) {
        return step_down(own.folder);
    }
    if has_systemd {
        let scope = start_scope()?;
        soon(|| find().is_ok_and(|now| now.folder.ends_with(&scope)));
        return match find()?.folder {
            folder if folder.ends_with(&scope) => step_down(folder),
            _ => Err(Error(format!("systemd did not move this process into {scope}"))),
        };
    }
    let folder = own.top.join("runnerd");
    hand_out(&own.top)?;
    fs::create_dir_all(&folder).step(format_args!("make {}", folder.display()))?;
    hand_out(&folder).map(|()| folder)
}

fn is_alone_in(group: &Path) -> bool {
    fs::read_to_string(group.join("cgroup.procs"))
        .is_ok_and(|members| members.trim() == std::process::id().to_string())
}

/// systemd marks the groups of units with `Delegate=yes`.
fn is_delegated(group: &Path) -> bool {
    let mut value = [0];
    rustix::fs::getxattr(group, "trusted.delegate", &mut value).is_ok() && value == *b"1"
}

fn step_down(group: PathBuf) -> Result<PathBuf> {
    let leaf = group.join(LEAF);
    fs::create_dir_all(&leaf).step(format_args!("make {}", leaf.display()))?;
    set(&leaf, "cgroup.procs", 0)?;
    hand_out(&group).map(|()| group)
}

/// Asks systemd for a delegated scope around this process. It goes away with the process.
fn start_scope() -> Result<String> {
    let pid = std::process::id().to_string();
    let scope = format!("runnerd-{pid}.scope");
    let step = "get a cgroup from systemd";
    let output = Command::new("busctl")
        .args(["call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1"])
        .args(["org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))"])
        .args([&scope, "fail", "5", "PIDs", "au", "1", &pid, "Delegate", "b", "true"])
        .args(["CollectMode", "s", "inactive-or-failed", "TasksMax", "t", &u64::MAX.to_string()])
        .args(["Description", "s", "runnerd attempts", "0"])
        .output()
        .step(step)?;
    match output.status.success() {
        true => Ok(scope),
        false => Err(String::from_utf8_lossy(&output.stderr).trim()).step(step),
    }
}
