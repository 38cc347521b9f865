//! What an idle sandbox costs beside the program in it.

use harness::daemon::script;
use harness::{Host, Running, descendants, playing, wait_for};

use crate::peers::{Runc, srt};
use crate::turns::{Goal, row};

const ATTEMPTS: usize = 1000;
const RUNS: usize = 200;
/// The peers need far more memory, and share little of it.
const PEERS: usize = 20;

fn is_sleeper(pid: &u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "sleep\n")
}

/// MiB of PSS for each sandbox, once `count` of them sleep. It ends the sleepers afterwards.
fn each(running: &mut [Running], count: usize) -> f64 {
    let roots: Vec<_> = running.iter().map(Running::pid).collect();
    let sleepers = wait_for("every sandbox to idle", || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        running.iter_mut().for_each(Running::still_runs);
        let sleepers: Vec<_> =
            roots.iter().flat_map(|root| playing(*root, "sleep")).filter(is_sleeper).collect();
        (sleepers.len() == count).then_some(sleepers)
    });
    let kibibytes = |pid| {
        let rollup = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
        rollup.lines().find_map(|line| {
            line.strip_prefix("Pss:")?.trim_end_matches("kB").trim().parse::<f64>().ok()
        })
    };
    let all = roots.iter().flat_map(|root| descendants(*root).into_iter().chain([*root]));
    let total: f64 = all.filter(|pid| !is_sleeper(pid)).filter_map(kibibytes).sum();
    sleepers.into_iter().for_each(harness::kill);
    total / 1024.0 / count as f64
}

fn of_separate(count: usize, command: impl FnMut(usize) -> std::process::Command) -> f64 {
    let commands: Vec<_> = (0..count).map(command).collect();
    let mut running: Vec<_> =
        commands.into_iter().map(|mut command| Running::start(&mut command)).collect();
    let mebibytes = each(&mut running, count);
    running.into_iter().for_each(|running| drop(running.wait()));
    mebibytes
}

pub(crate) fn measure(host: &Host) {
    let repo =
        host.project(r#"{"policy": {}, "environment": {"network_allow": ["docs.example.test"]}}"#);
    host.run(&repo, &[], "true").receipt("no_change");
    let runc = Runc::new(host, &["/bin/sleep", "170"]);
    let runc = of_separate(PEERS, |_| runc.run());
    let srt = of_separate(PEERS, |number| srt(host, &format!("srt{number}"), "sleep 170"));
    let separate = of_separate(RUNS, |_| host.attempt(&repo, &[], "exec sleep 170"));

    host.configure(&format!("limits.attempts = {ATTEMPTS}"));
    let mut daemon = host.serve();
    let ids: Vec<_> =
        (0..ATTEMPTS).map(|_| daemon.api.submit(&script(&repo, "exec sleep 170"))).collect();
    let served = each(std::slice::from_mut(&mut daemon.process), ATTEMPTS);
    ids.iter().for_each(|id| drop(daemon.api.finished(id)));

    let work = "PSS for each of 1,000 idle attempts in the daemon";
    row(work, "MiB", served, ("runc", runc), Goal::AtMost(2.0));
    row(work, "MiB", served, ("srt", srt), Goal::None);
    row("PSS for each of 200 separate `run`s", "MiB", separate, ("runc", runc), Goal::AtMost(3.0));
}
