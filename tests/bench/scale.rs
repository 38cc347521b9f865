//! Ten times the files, bytes, events and connections.

use harness::{Host, clean, finish};

use crate::load::{self, ORIGIN};
use crate::turns::{Goal, figures, medians, row};

const SERVER: &str = "203.0.113.2:443";

pub(crate) fn measure(host: &Host) {
    let program = load::install(host);
    host.names.set_ttl(300);
    host.names.set(ORIGIN, [sealed::address(2)]);
    let _server = load::start(clean(&program).args(["serve", SERVER]), SERVER);
    let repo = host.project(&format!(
        r#"{{"policy": {{}}, "environment": {{"network_allow": ["{ORIGIN}"]}}}}"#
    ));
    let pull = format!("{program} pull proxy ${{HTTPS_PROXY#*//}}");
    let works = [
        ("files published", 900, "for n in $(seq $N); do echo $n >src/$n; done".into()),
        ("lines published", 300_000, "seq $N >src/numbers".into()),
        ("tunnels logged", 2000, format!("{pull} 100 $N 4")),
        ("tunnels at once", 40, format!("{pull} 1000000 $N $N")),
    ];
    for (what, usual, script) in works {
        // Milliseconds, and the peak MiB of the largest process.
        let cost = |amount: u32| {
            let run = host.attempt(&repo, &["--env", &format!("N={amount}")], &script);
            let mut timed = clean("time");
            timed.args(["--format", "%e\n%M"]).arg(run.get_program()).args(run.get_args());
            let all = figures(&finish(&mut timed).exits(0).stderr);
            (all[all.len() - 2] * 1000.0, all[all.len() - 1] / 1024.0)
        };
        let [time, memory, usual_time, usual_memory] = medians(3, || {
            let (large, small) = (cost(usual * 10), cost(usual));
            [large.0, large.1, small.0, small.1]
        });
        let (work, beside) = (format!("{} {what}", usual * 10), usual.to_string());
        row(&format!("{work}: time"), "ms", time, (&beside, usual_time), Goal::RatioAtMost(10.0));
        row(
            &format!("{work}: memory"),
            "MiB",
            memory,
            (&beside, usual_memory),
            Goal::RatioAtMost(10.0),
        );
    }
}
