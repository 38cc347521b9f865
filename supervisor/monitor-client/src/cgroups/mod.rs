//! Finding this process's own cgroups. It happens once, before root is given up.

mod unified;

use std::fs;
use std::path::{Path, PathBuf};

use sandbox::cgroup::{Folders, View};
use sandbox::{Cgroups, Error, Result, Step};

/// On v2 this may move the process, so call it before starting others. A hybrid host keeps its
/// controllers on v1, so it counts as v1.
pub fn find_cgroups() -> Result<Cgroups> {
    let mounts = fs::read("/proc/self/mountinfo").step("read the mount table")?;
    let mounts = String::from_utf8_lossy(&mounts);
    let read = || fs::read_to_string("/proc/self/cgroup").step("read /proc/self/cgroup");
    let find = |groups: &str, controller| {
        own_group(&mounts, groups, controller).ok_or_else(|| {
            Error(format!(
                "no cgroup {} is mounted, and limits need it",
                controller.unwrap_or("v2")
            ))
        })
    };
    let groups = read()?;
    let v1 = |controller| find(&groups, Some(controller)).map(|group| group.folder);
    let Ok(memory) = v1("memory") else {
        let folders = Folders::V2(unified::parent(|| find(&read()?, None))?);
        return Ok(Cgroups { folders, covered: Vec::new() });
    };
    let (pids, cpu, freezer) = (v1("pids")?, v1("cpu")?, v1("freezer")?);
    // The JVM ignores every limit unless the mount table lists these two as well.
    let covered = ["cpuacct", "cpuset"].into_iter().filter_map(|name| {
        let source = v1(name).ok().filter(|source| ![&memory, &pids, &cpu].contains(&source))?;
        Some(View { source, name: name.into(), covered: true })
    });
    let (covered, cpuacct) = (covered.collect(), v1("cpuacct").unwrap_or(cpu.clone()));
    Ok(Cgroups { covered, folders: Folders::V1 { memory, pids, cpu, cpuacct, freezer } })
}

/// "v1" or "v2".
pub fn version_of(cgroups: &Cgroups) -> &'static str {
    match cgroups.folders {
        Folders::V1 { .. } => "v1",
        Folders::V2(_) => "v2",
    }
}

#[derive(Debug, PartialEq)]
struct OwnGroup {
    /// Where the hierarchy is mounted.
    top: PathBuf,
    folder: PathBuf,
}

/// The group in a v1 controller's hierarchy or, with no controller, in the v2 hierarchy.
fn own_group(mounts: &str, groups: &str, controller: Option<&str>) -> Option<OwnGroup> {
    let lists = |list: &str| list.split(',').any(|name| name == controller.unwrap_or(""));
    let path = groups.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        lists(controllers).then_some(Path::new(path))
    })?;
    mounts.lines().rev().find_map(|line| {
        let (mount, filesystem) = line.split_once(" - ")?;
        let wanted = match filesystem.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup", _, options] => lists(options),
            ["cgroup2", ..] => controller.is_none(),
            _ => false,
        };
        // In a container the mount shows a group part of the way down.
        let mut fields = mount.split(' ').skip(3).filter(|_| wanted);
        let (shown, top) = (fields.next()?, PathBuf::from(fields.next()?));
        Some(OwnGroup { folder: top.join(path.strip_prefix(shown).ok()?), top })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOUNTS: &str = "\
30 25 0:26 / /sys/fs/cgroup/unified rw shared:4 - cgroup2 cgroup2 rw,nsdelegate
31 25 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset
32 25 0:28 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
33 25 0:29 /box /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory";
    const GROUPS: &str = "4:memory:/box/job\n3:cpuset:/\n2:cpu,cpuacct:/a:b\n0::/user.slice\n";

    fn folder(controller: Option<&str>) -> Option<PathBuf> {
        own_group(MOUNTS, GROUPS, controller).map(|group| group.folder)
    }

    #[test]
    fn groups_are_found_in_shared_partial_and_unified_mounts() {
        assert_eq!(folder(Some("cpu")), Some("/sys/fs/cgroup/cpu,cpuacct/a:b".into()));
        assert_eq!(folder(Some("memory")), Some("/sys/fs/cgroup/memory/job".into()));
        assert_eq!(folder(None), Some("/sys/fs/cgroup/unified/user.slice".into()));
    }

    #[test]
    fn a_controller_that_is_not_mounted_is_not_found() {
        assert_eq!(folder(Some("pids")), None);
    }
}
