//! A whole warm no-op attempt, from `run` to the signed receipt.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use harness::{Host, Repo};
use serde_json::json;

use crate::peers::{Runc, bubblewrap, srt};
use crate::turns::{Goal, figures, medians, row, time};

pub(crate) fn measure(host: &Host) {
    let repo = host.project(r#"{"policy": {"edits_within": ["src/"]}, "environment": {"network_allow": ["docs.example.test"]}}"#);
    let runc = Runc::new(host, &["/bin/true"]);
    let [ours, runc, srt, bubblewrap] = medians(41, || {
        [
            host.command(&["run", "--repo", repo.arg(), "--", "/bin/true"]),
            runc.run(),
            srt(host, "srt", "/bin/true"),
            bubblewrap(&["/bin/true"]),
        ]
        .map(|mut command| time(&mut command))
    });
    let work = "A warm no-op attempt";
    row(work, "ms", ours, ("runc", runc), Goal::RatioAtMost(0.6));
    row(work, "ms", ours, ("srt", srt), Goal::RatioAtMost(0.1));
    row(work, "ms", ours, ("bubblewrap", bubblewrap), Goal::RatioAtMost(3.0));
    from_acceptance(host, &repo);
}

/// The command prints the time, which is `date`'s first act once it is loaded.
fn from_acceptance(host: &Host, repo: &Repo) {
    let daemon = host.serve();
    let body = json!({ "repo": repo.arg(), "command": ["date", "+%s.%N"] });
    let [ours, bubblewrap] = medians(41, || {
        let id = daemon.api.submit(&body);
        let accepted = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
        // Asking for the result sooner would take a core from the attempt.
        std::thread::sleep(Duration::from_millis(50));
        daemon.api.finished(&id);
        let printed = figures(&host.runnerd(&["output", &id]).exits(0).stdout)[0];
        [(printed - accepted) * 1000.0, time(&mut bubblewrap(&["/bin/true"]))]
    });
    let work = "From the API's 202 to the command";
    row(work, "ms", ours, ("bubblewrap", bubblewrap), Goal::RatioAtMost(1.0));
}
