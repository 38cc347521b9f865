//! A recording of 500 steps: its size, what it costs, and how fast it is read and replayed.

use harness::Host;
use serde_json::json;

use crate::model::Model;
use crate::model::Step::{Call, Say};
use crate::turns::{Goal, medians, row, time};

const STEPS: usize = 500;
const ROUNDS: usize = 3;
const MIB: f64 = (1 << 20) as f64;

pub(crate) fn measure(host: &Host) {
    let line =
        |file, line| format!("line {line:02} of file {file:03}, with text that pads it out\n");
    let file =
        |file| (format!("src/{file}.txt"), (0..40).map(|at| line(file, at)).collect::<String>());
    let files: Vec<_> = (0..STEPS).map(file).collect();
    let repo = host.repo(&files.iter().map(|(path, text)| (&**path, &**text)).collect::<Vec<_>>());
    let read = |(path, _): &(String, _)| Call("Reading.", "read_file", json!({ "path": path }));
    let script: Vec<_> = files.iter().map(read).chain([Say("Done.")]).collect();
    let attempt = |flags: &[&str]| {
        let model = Model::start(host, &["anthropic"], &script);
        let run = ["run", "--repo", repo.arg(), "--task", "Read every file"];
        let took = time(&mut host.command(&[&run, flags].concat()));
        let requests = model.origin.requests();
        assert_eq!(requests.len(), STEPS + 1);
        (took, requests.iter().map(|request| request.body().len() as f64).sum::<f64>() / MIB)
    };
    let [plain, recorded, sent, kept, shown, replayed] = medians(ROUNDS, || {
        let ((plain, _), (recorded, sent)) = (attempt(&[]), attempt(&["--record"]));
        let receipt = host.runnerd(&["receipt", "last", "--json"]).exits(0).json();
        let kept = receipt["recording"]["bytes"].as_f64().unwrap() / MIB;
        let [shown, replayed] =
            ["transcript", "replay"].map(|it| time(&mut host.command(&[it, "last"])));
        [plain, recorded, sent, kept, shown, replayed]
    });
    row("A recording of 500 steps", "MiB", kept, ("its requests, whole", sent), Goal::None);
    row("The attempt, recorded", "ms", recorded, ("not recorded", plain), Goal::None);
    row("Its replay", "ms", replayed, ("the attempt", recorded), Goal::None);
    row("Printing its transcript", "ms", shown, ("the attempt", recorded), Goal::None);
}
