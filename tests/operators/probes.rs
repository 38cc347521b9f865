//! The doctor's scripts can fail: here they run with nothing around them.

use std::fs;

use harness::{Host, Ran, checkout, clean, finish, wait_for};

fn unconfined(host: &Host, probe: &str) -> Ran {
    let repo = host.repo(&[("locked.txt", "locked\n"), ("src/open.txt", "open\n")]);
    let scripts = checkout().join("runnerd/src/cli/doctor/scripts");
    let text = |name| fs::read_to_string(scripts.join(format!("{name}.sh"))).unwrap();
    // A gate that passes everything.
    let script = text("prelude") + "attempt() { :; }\n" + &text(probe);
    // What a script leaves running ends with its PID namespace.
    let mut command = clean("unshare");
    command.args(["--pid", "--fork", "--mount-proc", "sh", "-c", &script]);
    command.envs([("HOME", repo.arg()), ("HOST_FOLDER", repo.arg()), ("PROBE_SECRET", "dummy")]);
    finish(command.current_dir(repo.path()))
}

#[test]
fn each_script_notices_that_nothing_confines_it() {
    let host = Host::new();
    for (probe, complaint) in [
        ("privileges", "runs as root"),
        ("files", "it sees the host's"),
        ("lock", "a locked file was written"),
        ("gate", "passed a forbidden change"),
        ("memory", "took 128 MiB"),
        ("processes", "over 32 processes"),
        ("disk", "32 MiB were written"),
    ] {
        unconfined(&host, probe).exits(1).says(complaint);
    }
}

#[test]
fn the_cpu_script_notices_that_nothing_holds_it_back() {
    let host = Host::new();
    // Other tests may hold it back for a while.
    let complaint = || Some(unconfined(&host, "cpu")).filter(|ran| ran.status != Some(0));
    wait_for("a busy loop to get a third of a core", complaint).exits(1).says("% of a core");
}
