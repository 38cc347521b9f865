//! A whole warm no-op attempt, from `run` to the signed receipt.

use harness::Host;

use crate::peers::{Runc, bubblewrap, srt};
use crate::turns::{Goal, medians, row, time};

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
    row(work, "ms", ours, ("runc", runc), Goal::RatioAtMost(1.0));
    row(work, "ms", ours, ("srt", srt), Goal::RatioAtMost(0.1));
    row(work, "ms", ours, ("bubblewrap", bubblewrap), Goal::None);
}
