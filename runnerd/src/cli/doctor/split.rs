//! Whether this process, now the supervisor, has given up root and cannot get it back.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use monitor_client::{Child, NamedCommand, RepoName};

use super::report::{Finding, failure};

const PROMISE: &str = "only the monitor keeps root, and it refuses paths that you did not name";

/// Each try is harmless even if it succeeds.
pub(super) fn probe(state: &Path) -> Finding {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let has = |line: &str| status.lines().any(|found| found == line);
    let (folder, to_all) = (tempfile::tempdir_in(state), Permissions::from_mode(0o755));
    let command = NamedCommand {
        program: "true".into(),
        arguments: vec![],
        folder: None,
        interactive: false,
    };
    let is_refused = |error: std::io::Error| error.kind() == std::io::ErrorKind::PermissionDenied;
    let checks = [
        (!rustix::process::getuid().is_root(), "the supervisor runs as root"),
        (
            ["Prm", "Eff", "Bnd", "Amb"].iter().all(|set| has(&format!("Cap{set}:\t{:016x}", 0))),
            "the supervisor has a capability",
        ),
        (has("NoNewPrivs:\t1") && has("Seccomp:\t2"), "the supervisor has no seccomp filter"),
        (
            folder.is_ok_and(|folder| fs::set_permissions(&folder, to_all).is_err_and(is_refused)),
            "the supervisor can open a folder of the state directory to other users",
        ),
        (
            fs::create_dir(state.join(sandbox::TEMPLATES).join("probe")).is_err(),
            "the supervisor can write where root keeps its disk images",
        ),
        (monitor_client::open("/proc/1/environ".as_ref()).is_err(), "the monitor opens any file"),
        (
            Child::named(&command, None, rustix::stdio::stderr()).is_err_and(is_refused),
            "the monitor runs any command",
        ),
        (RepoName::find("/proc".as_ref()).is_err_and(is_refused), "the monitor looks anywhere"),
    ];
    match checks.into_iter().find(|(holds, _)| !holds) {
        None => Finding::Ok(PROMISE.into()),
        Some((_, seen)) => {
            failure(format!("expected: {PROMISE}\nbut {seen}"), super::probes::KERNEL)
        }
    }
}
