//! Podman's hooks. Above all they keep the agent's folders the agent's, whoever writes there.
//!
//! A container's root is the agent, so its files need nothing. Every other user has an id of its own.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::Settings;

/// What `id -u` tells the agent, and so what `--user "$(id -u)"` asks for.
const AGENTS_NUMBER: u64 = 1000;
/// From here on, an id is the lock's or not mapped.
const FIRST_FOREIGN_ID: u32 = 1 << 16;

/// For Podman's folder of hooks.
pub(crate) fn definition(command: &[String]) -> String {
    json!({
        "version": "1.0.0",
        "hook": { "path": command[0], "args": command },
        "when": { "always": true },
        "stages": ["precreate", "poststop"],
    })
    .to_string()
}

/// Before a container is made it gets the configuration, and afterwards the state.
pub fn run_hook() -> io::Result<u8> {
    let (mut given, shared): (Value, _) =
        (serde_json::from_reader(io::stdin())?, Settings::read()?.shared);
    if let Some(bundle) = given["bundle"].as_str() {
        let config = serde_json::from_slice(&fs::read(Path::new(bundle).join("config.json"))?)?;
        let running = running_users()?;
        bound_folders(&config, &shared).iter().for_each(|folder| give_to_agent(folder, &running));
        return Ok(0);
    }
    // That user expects to write to the agent's files, which it sees as root's.
    if given["process"]["user"]["uid"] == AGENTS_NUMBER
        && !bound_folders(&given, &shared).is_empty()
    {
        for set in ["bounding", "effective", "permitted", "inheritable", "ambient"] {
            let set = &mut given["process"]["capabilities"][set];
            let more = ["CAP_DAC_OVERRIDE", "CAP_FOWNER"].map(Value::from);
            *set = set.as_array().into_iter().flatten().cloned().chain(more).collect();
        }
    }
    // The sandbox has no sysfs. crun does without a read-only one, but `--privileged` asks to write.
    let mounts = given["mounts"].as_array_mut().into_iter().flatten();
    for mount in mounts.filter(|mount| mount["type"] == "sysfs") {
        mount["options"] = json!(["nosuid", "noexec", "nodev", "ro"]);
    }
    // As for any command, so that at the memory limit the kernel picks the largest.
    given["process"]["oomScoreAdj"] = 1000.into();
    serde_json::to_writer(io::stdout(), &given)?;
    Ok(0)
}

/// The agent's files and folders that a container may write to.
fn bound_folders(config: &Value, shared: &[PathBuf]) -> Vec<PathBuf> {
    let is_writable = |mount: &&Value| {
        mount["type"] == "bind"
            && !mount["options"].as_array().is_some_and(|all| all.contains(&json!("ro")))
    };
    let mounts = config["mounts"].as_array().into_iter().flatten().filter(is_writable);
    let sources =
        mounts.filter_map(|mount| Path::new(mount["source"].as_str()?).canonicalize().ok());
    let overlap = |source: &PathBuf, folder: &PathBuf| match source.starts_with(folder) {
        true => Some(source.clone()),
        false => folder.starts_with(source).then(|| folder.clone()),
    };
    let both = |source| shared.iter().filter_map(move |folder| overlap(&source, folder));
    sources.flat_map(both).collect()
}

fn running_users() -> io::Result<BTreeSet<u32>> {
    let user = |process: fs::DirEntry| {
        let status = fs::read_to_string(process.path().join("status")).ok()?;
        let field = |name| {
            status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next())
        };
        field("Uid:").filter(|_| field("State:") != Some("Z"))?.parse().ok()
    };
    Ok(fs::read_dir("/proc")?.flatten().filter_map(user).collect())
}

/// A database in another container may still need to own its files. One that cannot be changed stays.
fn give_to_agent(folder: &Path, running: &BTreeSet<u32>) {
    for entry in WalkDir::new(folder).into_iter().flatten() {
        let owner = entry.metadata().map_or(0, |found| found.uid());
        if (1..FIRST_FOREIGN_ID).contains(&owner) && !running.contains(&owner) {
            let _ = lchown(entry.path(), Some(0), Some(0));
        }
    }
}
