//! The built-in agent beside three others. In a repository of 50,000 files, a scripted model has
//! each read twenty of them, one a step, with the tool that it has for that.

use std::net::IpAddr;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use harness::{Host, Repo, binary, clean, descendants, finish, tool};
use serde_json::json;

use crate::model::Step::{Call, Exec, Say};
use crate::model::{KEY, Model, Step};
use crate::repository::repository;
use crate::turns::{Goal, medians, row};

const STEPS: usize = 20;
const ROUNDS: usize = 7;
const TASK: &str = "Read twenty files";
/// Each recipe, and its provider.
const AGENTS: [(&str, &str); 4] = [
    ("builtin", "anthropic"),
    ("claude-code", "anthropic"),
    ("codex", "openai"),
    ("mini-swe-agent", "anthropic"),
];

fn script(agent: &str) -> Vec<Step> {
    let read = |number| {
        let path = format!("src/0/{number}.txt");
        let cat = format!("cat {path}");
        match agent {
            "builtin" => Call("", "read_file", json!({ "path": path })),
            "claude-code" => Call("", "Read", json!({ "file_path": format!("/repo/{path}") })),
            "codex" => Exec(format!("text(await tools.exec_command({}))", json!({ "cmd": cat }))),
            _ => Call("Reading.", "bash", json!({ "command": cat })),
        }
    };
    let submit = json!({ "command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT" });
    let last = if agent == "mini-swe-agent" { Call("Done.", "bash", submit) } else { Say("Done.") };
    (0..STEPS).map(read).chain([last]).collect()
}

/// What the model's side saw of one run.
#[derive(Default)]
struct Seen {
    /// When each request came, and when its reply was ready.
    calls: Vec<[Instant; 2]>,
    /// The agent's MiB at the last request.
    resident: f64,
}

/// MiB of RSS in the processes that work in the sandbox's repository: the agent and its helpers.
fn resident() -> f64 {
    let kibibytes = |pid| {
        std::fs::read_link(format!("/proc/{pid}/cwd")).ok().filter(|cwd| cwd == "/repo")?;
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
        line.trim_end_matches("kB").trim().parse::<f64>().ok()
    };
    descendants(std::process::id()).into_iter().filter_map(kibibytes).sum::<f64>() / 1024.0
}

/// Milliseconds to the first request, milliseconds from a reply to the next request, and MiB.
fn run(host: &Host, (agent, provider): (&str, &str), mut command: Command) -> [f64; 3] {
    let seen = Arc::new(Mutex::new(Seen::default()));
    let shared = seen.clone();
    let model = Model::watched(host, &[provider], &script(agent), move |arrived| {
        let mut seen = shared.lock().unwrap();
        seen.calls.push([arrived, Instant::now()]);
        if seen.calls.len() > STEPS {
            seen.resident = resident();
        }
    });
    let IpAddr::V4(address) = model.origin.address().ip() else { unreachable!() };
    // An agent outside an attempt asks the system for the name. Only this thread sees the entry.
    let start = || {
        sealed::add_host(&host.path(""), "models.example.test", address);
        (Instant::now(), finish(&mut command).exits(0))
    };
    let (started, ran) = std::thread::scope(|scope| scope.spawn(start).join().unwrap());
    let Seen { calls, resident } = &*seen.lock().unwrap();
    assert_eq!(calls.len(), STEPS + 1, "{ran}");
    for number in 0..STEPS {
        assert!(model.heard(number + 1, &format!("line of file {number}")), "{agent} read nothing");
    }
    let milliseconds = |from: Instant, to: Instant| (to - from).as_secs_f64() * 1000.0;
    let steps: f64 = calls.windows(2).map(|pair| milliseconds(pair[0][1], pair[1][0])).sum();
    [milliseconds(started, calls[0][0]), steps / STEPS as f64, *resident]
}

fn in_attempt(host: &Host, repo: &Repo, agent @ (name, _): (&str, &str)) -> [f64; 3] {
    let command = host.command(&["run", "--repo", repo.arg(), "--agent", name, "--task", TASK]);
    let figures = run(host, agent, command);
    assert!(figures[2] > 0.0, "no process of {name} was found");
    figures
}

fn in_work_tree(host: &Host, repo: &Repo) -> [f64; 3] {
    let mut command = clean(binary());
    command
        .args(["agent", "run", TASK])
        .env("HOME", host.path("home"))
        .env("ANTHROPIC_BASE_URL", "https://models.example.test")
        .env("ANTHROPIC_API_KEY", KEY)
        .env("SSL_CERT_FILE", host.path("share/ca.pem"))
        .current_dir(repo.path());
    run(host, AGENTS[0], command)
}

pub(crate) fn measure(host: &Host) {
    let folders = AGENTS[1..].iter().map(|(name, _)| tool(name)).collect::<Vec<_>>();
    let path: String = folders.iter().map(|folder| format!("{}/bin:", folder.display())).collect();
    host.configure(&format!(
        "sandbox = {{ read_only = {folders:?}, env.PATH = '{path}/usr/local/bin:/usr/bin:/bin' }}"
    ));
    let repo = repository(host, 50_000);
    let all: [f64; 15] = medians(ROUNDS, || {
        let attempts = AGENTS.map(|agent| in_attempt(host, &repo, agent));
        [attempts.as_flattened(), &in_work_tree(host, &repo)].concat().try_into().unwrap()
    });
    let ([ours, peers @ .., alone], _) = all.as_chunks::<3>() else { unreachable!() };

    let work = "The built-in agent in a work tree, to its first request";
    row(work, "ms", alone[0], ("with a whole attempt's start", ours[0]), Goal::AtMost(50.0));
    let work = "Its step that reads a file, in a work tree";
    row(work, "ms", alone[1], ("in an attempt", ours[1]), Goal::AtMost(5.0));
    let figures = [
        ("An attempt, to its agent's first request", "ms", Goal::None),
        ("An agent's step that reads a file, with the gateway", "ms", Goal::AtMost(5.0)),
        ("An agent's RSS after twenty steps", "MiB", Goal::AtMost(30.0)),
    ];
    for (figure, (work, unit, goal)) in figures.into_iter().enumerate() {
        for ((name, _), theirs) in AGENTS[1..].iter().zip(peers) {
            row(work, unit, ours[figure], (name, theirs[figure]), goal);
        }
    }
}
