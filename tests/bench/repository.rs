//! What a repository of 50,000 files costs.

use harness::{Host, Repo, clean, finish};

use crate::turns::{Goal, figures, medians, row, time};

const EDIT: &str = "for n in 1 2 3; do echo more >>src/0/$n.txt; done";
/// Prints the milliseconds of two runs.
const STATUS: &str = r#"for turn in 1 2; do
    start=$(date +%s%N); git status --porcelain >/dev/null; echo $(( ($(date +%s%N) - start) / 1000 ))e-3; done"#;

pub(crate) fn repository(host: &Host, files: usize) -> Repo {
    let repo = host.project(r#"{"policy": {"edits_within": ["src/"]}}"#);
    let file = |number| {
        (
            format!("src/{}/{}.txt", number / 100, number % 100),
            format!("line of file {number}\n").repeat(20),
        )
    };
    let files: Vec<_> = (0..files).map(file).collect();
    repo.sh("git config gc.auto 0");
    repo.commit(
        &files.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect::<Vec<_>>(),
    );
    repo.sh("git gc -q");
    repo
}

/// Another round's writes must not be flushed in this one's time.
fn settle(host: &Host) {
    finish(clean("sync").arg("--file-system").arg(host.path(""))).exits(0);
}

pub(crate) fn measure(host: &Host) {
    let (small, large) = (repository(host, 50), repository(host, 50_000));
    host.run(&large, &[], "true").receipt("no_change");
    settle(host);
    let [in_large, in_small] =
        medians(21, || [&large, &small].map(|repo| time(&mut host.attempt(repo, &[], EDIT))));
    row(
        "Three files published, of 50,000",
        "ms",
        in_large,
        ("of 50", in_small),
        Goal::RatioAtMost(1.2),
    );

    let mut turn = 0;
    let [next, clone, first, later, on_host] = medians(7, || {
        turn += 1;
        large.commit(&[(&format!("src/{turn}/1.txt"), "changed\n")]);
        settle(host);
        let next = time(&mut host.attempt(&large, &[], "true"));
        let inside = figures(&host.run(&large, &[], STATUS).exits(0).stderr);
        let on_host = figures(&large.sh(STATUS))[1];
        let copy = host.path(&format!("clone-{turn}"));
        [
            next,
            time(clean("git").args(["clone", "-q", "--local", large.arg()]).arg(copy)),
            inside[0],
            inside[1],
            on_host,
        ]
    });
    row(
        "First attempt on the next commit",
        "ms",
        next,
        ("`git clone --local`", clone),
        Goal::RatioAtMost(0.1),
    );
    row("First `git status` inside", "ms", first, ("on the host", on_host), Goal::RatioAtMost(1.5));
    row("A later `git status`", "ms", later, ("on the host", on_host), Goal::RatioAtMost(2.0));
    larger_commits(host, &large, clone);
}

fn larger_commits(host: &Host, large: &Repo, clone: f64) {
    let first_attempt = |edit: String| {
        large.sh(&format!("{edit}; git add -A; git commit -qm next"));
        settle(host);
        time(&mut host.attempt(large, &[], "true"))
    };
    let mut folder = 0;
    // A folder has 100 files.
    let mut edit_folders = |count| {
        folder += count;
        let files = format!("$(seq -f 'src/%g/*' {} {folder})", folder - count + 1);
        first_attempt(format!("for file in {files}; do echo more >>$file; done"))
    };
    let mut turn = 0;
    let [attributes, drift, at_once] = medians(3, || {
        turn += 1;
        let rules = format!("* text=auto\\n/src/49{turn}/* eol=crlf");
        [
            first_attempt(format!("printf '{rules}' >.gitattributes")),
            [4; 8].map(&mut edit_folders).into_iter().fold(0.0, f64::max),
            edit_folders(32),
        ]
    });
    let (peer, goal) = (("`git clone --local`", clone), Goal::RatioAtMost(0.3));
    row("First attempt after a change to `.gitattributes`", "ms", attributes, peer, goal);
    row("The slowest while 8 commits change a sixteenth of the files", "ms", drift, peer, goal);
    row("First attempt after one commit does that", "ms", at_once, peer, goal);
}
