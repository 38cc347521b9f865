//! The other sandboxes, each set up as its manual says.

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use harness::{Host, clean, finish, tool};
use serde_json::{Value, json};

pub(crate) fn bubblewrap(command: &[&str]) -> Command {
    let mut bwrap = clean("bwrap");
    bwrap
        .args(["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"])
        .args(command);
    bwrap
}

/// With an allowlist, so that it starts its proxies. Two that start at once in one folder trip each other up.
pub(crate) fn srt(host: &Host, folder: &str, command: &str) -> Command {
    let settings = json!({
        "network": { "allowedDomains": ["docs.example.test"], "deniedDomains": [] },
        "filesystem": { "denyRead": [], "allowWrite": ["."], "denyWrite": [] },
    });
    let settings = host.write(&format!("{folder}/settings.json"), settings.to_string());
    let mut srt = clean(tool("srt").join("bin/srt"));
    srt.args(["--settings", &settings, "-c", command])
        .env("HOME", host.path(folder))
        .env("TMPDIR", host.path(folder));
    srt.current_dir(host.path(folder));
    srt
}

/// `runc spec`'s container, on busybox. Its cgroups are made beneath this process's.
pub(crate) struct Runc<'a>(&'a Host, AtomicU32);

impl<'a> Runc<'a> {
    pub(crate) fn new(host: &'a Host, command: &[&str]) -> Self {
        host.write("runc/rootfs/bin/.keep", "");
        let prepare =
            "cp /usr/bin/busybox rootfs/bin/true; ln rootfs/bin/true rootfs/bin/sleep; runc spec";
        finish(clean("sh").args(["-ec", prepare]).current_dir(host.path("runc"))).exits(0);
        let mut spec: Value =
            serde_json::from_slice(&std::fs::read(host.path("runc/config.json")).unwrap()).unwrap();
        (spec["process"]["args"], spec["process"]["terminal"]) = (json!(command), false.into());
        host.write("runc/config.json", spec.to_string());
        Self(host, 0.into())
    }

    pub(crate) fn run(&self) -> Command {
        let name =
            format!("bench-{}-{}", std::process::id(), self.1.fetch_add(1, Ordering::Relaxed));
        let mut runc = clean("runc");
        runc.args(["--root", "state", "run", &name]).current_dir(self.0.path("runc"));
        runc
    }
}
