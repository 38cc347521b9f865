//! After any sequence of edits and commands, each file's count equals that of git's own numstat.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;

use crate::fixture::{Agent, GO, Project, git_in, run};

const PATHS: [&str; 7] =
    ["a.txt", "b.txt", "src/c.c", "src/deep/d é.c", "src/e.log", "build/f", "g.bin"];
const ATTRIBUTES: [&str; 4] =
    ["", "* text=auto\n", "*.c text ident\n*.txt -diff\n", "*.txt eol=crlf\n"];

/// Few distinct lines, many of them repeated: where diff programs disagree.
fn lines(random: &mut Rng, count: usize) -> Vec<String> {
    let line = |_| match random.u8(..10) {
        0..3 => String::new(),
        3..5 => "}".into(),
        5 => format!("$Id: {} $", random.u8(..2)),
        _ => format!("line {}", random.u16(..300)),
    };
    (0..count).map(line).collect()
}

fn mutated(random: &mut Rng, old: &str) -> String {
    let mut all: Vec<_> = old.lines().map(|line| line.replace('\0', "")).collect();
    for _ in 0..random.usize(1..4) {
        let (at, size) = (random.usize(..=all.len()), [2, 3, 60][random.usize(..3)]);
        let (end, count) = (all.len().min(at + random.usize(..size)), random.usize(..size));
        all.splice(at..end, lines(random, count));
    }
    let ending = if old.contains('\r') != (random.u8(..8) == 0) { "\r\n" } else { "\n" };
    all.join(ending) + if random.u8(..5) > 0 { ending } else { "" }
}

fn text_at(project: &Project, path: &str) -> String {
    std::fs::read_to_string(project.root.join(path)).unwrap_or_default()
}

/// The work tree as `git add -A` would store it on top of a tree.
fn snapshot(project: &Project, base: &str) -> String {
    let index = project.outside.join("index");
    let git = |args: &[&str]| run(git_in(&project.root).env("GIT_INDEX_FILE", &index).args(args));
    git(&["read-tree", base]);
    git(&["add", "-A"]);
    git(&["write-tree"]).trim().into()
}

/// As the gate asks: no renames, no attributes, and a binary file by its size.
fn numstat(project: &Project, base: &str, sizes: &BTreeMap<String, u64>) -> BTreeMap<String, u64> {
    let now = snapshot(project, base);
    let diff =
        ["-c", "core.bare=true", "diff-tree", "-r", "-z", "--no-renames", "--numstat", base, &now];
    let output =
        run(git_in(&project.outside).env("GIT_DIR", project.outside.join("bare")).args(diff));
    let count = |record: &str| {
        let [added, removed, path] = record.splitn(3, '\t').collect::<Vec<_>>()[..] else {
            panic!("{record}")
        };
        let lines = match (added.parse::<u64>(), removed.parse::<u64>()) {
            (Ok(added), Ok(removed)) => added + removed,
            _ => {
                let listed = project.git(&["ls-tree", "--format=%(objectsize)", &now, path]);
                sizes.get(path).unwrap_or(&0).div_ceil(80)
                    + listed.trim().parse::<u64>().unwrap_or(0).div_ceil(80)
            }
        };
        (path.to_owned(), lines)
    };
    output.split_terminator('\0').map(count).collect()
}

fn step(project: &Project, agent: &Agent, random: &mut Rng) {
    let [path, other] = [(); 2].map(|()| PATHS[random.usize(..PATHS.len())]);
    let text = mutated(random, &text_at(project, path));
    if random.u8(..5) < 3 {
        // A binary file is refused.
        if let Ok(call) =
            agent.0.prepare("write_file", &json!({"path": path, "content": text}), &GO)
        {
            let foreseen = random.bool().then(|| agent.0.totals_with(&call, &GO).unwrap());
            assert!(!agent.0.execute(call, &GO).is_error);
            assert!(foreseen.is_none_or(|totals| (totals.files, totals.lines) == agent.totals()));
        }
        return;
    }
    project.write("../temporary/text", text + if random.u8(..4) == 0 { "\0" } else { "" });
    let command = match random.u8(..8) {
        0 => format!("rm -f '{path}'"),
        1 => format!("mv '{path}' '{other}'"),
        2 => format!("chmod +x '{path}'"),
        3 => "git add -A && git commit -qm Step".into(),
        4 => format!("ln -sfn nowhere{} link", random.u8(..2)),
        _ => format!("cat ../temporary/text >'{path}'"),
    };
    agent.call("shell", json!({"command": command}));
}

fn check(seed: u64, pinned: bool) {
    let (project, random) = (Project::repository(&[]), &mut Rng::with_seed(seed));
    run(git_in(&project.outside).args(["init", "-q", "--bare", "bare"]));
    project.write(
        "../outside/bare/objects/info/alternates",
        format!("{}/.git/objects\n", project.root.display()),
    );
    for path in PATHS {
        let ending = if random.u8(..4) == 0 { "\r\n" } else { "\n" };
        let text = lines(random, 80).join(ending).replace("$Id", "$No") + ending;
        project.write(path, if path.ends_with(".bin") { format!("\0{text}") } else { text });
    }
    std::fs::remove_file(project.root.join(PATHS[random.usize(..PATHS.len())])).unwrap();
    project.write(".gitattributes", ATTRIBUTES[seed as usize % ATTRIBUTES.len()]);
    project.commit_all();
    project.write(".gitignore", "*.log\n/build/\n");
    project.commit_all();
    // The files as a clone has them.
    project.git(&["rm", "-rq", "."]);
    project.git(&["reset", "-q", "--hard"]);
    let size = |path: &str| (path.to_owned(), text_at(&project, path).len() as u64);
    let mut sizes: BTreeMap<_, _> = PATHS.map(size).into();

    // A starting change in an attempt, and a person's uncommitted work otherwise.
    let dirty = PATHS[random.usize(..4)];
    project.write(dirty, mutated(random, &text_at(&project, dirty)));
    let (agent, base) = if pinned {
        (project.open_pinned(random.bool().then_some(&[dirty][..])), project.head())
    } else {
        sizes.extend([size(dirty)]);
        (project.open(), snapshot(&project, "HEAD"))
    };
    for index in 0..10 {
        step(&project, &agent, random);
        if index == 9 || random.bool() {
            let files = agent.0.changed_set(&GO).unwrap().files.into_iter();
            let ours: BTreeMap<_, _> =
                files.map(|file| (file.path.to_string(), file.lines)).collect();
            assert_eq!(ours, numstat(&project, &base, &sizes), "seed {seed}, step {index}");
        }
    }
}

/// `TOTALS_SEEDS` asks for a longer run.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("TOTALS_SEEDS").map_or(12, |count| count.parse().unwrap())
}

#[test]
fn counts_equal_gits_from_the_pinned_commit() {
    seeds().for_each(|seed| check(seed, true));
}

#[test]
fn counts_equal_gits_from_the_start_of_the_run() {
    seeds().for_each(|seed| check(seed, false));
}
