//! Real agents, recorded for over twenty steps and replayed with the model stopped.

use serde_json::{Value, json};

use crate::model::Step::{self, Say};
use crate::real::{Fixture, claude_shell, codex_shell, mini_shell};
use crate::{changed, run_agent};

const STRICTER: &str =
    r#"{"policy": {"edits_within": ["src/"], "protected_paths": ["src/part12.txt"]}}"#;

/// Each command prints times, ids and ports that no two runs share.
fn twenty_steps(shell: impl Fn(&str) -> Step, last: Step) -> Vec<Step> {
    let noise = "date; date -Ins; cat /proc/sys/kernel/random/uuid; echo pid=$$ localhost:$(shuf -i 1024-65000 -n1)";
    let step = |n| shell(&format!("echo part {n} > src/part{n}.txt && ls src | wc -l; {noise}"));
    (1..=20).map(step).chain([last]).collect()
}

fn is_recorded_and_replayed(agent: &'static str, provider: &str, script: &[Step]) {
    let Fixture { host, repo, model, .. } = Fixture::new(agent, provider, script);
    let receipt =
        run_agent(&host, &repo, agent, "Write the parts", &["--record"]).receipt("published");
    assert_eq!((changed(&receipt).len(), &receipt["recording"]["steps"]), (20, &json!(21)));
    let (id, branches) = (receipt["attempt"].as_str().unwrap(), repo.new_branches());
    drop(model);

    let transcript = host.runnerd(&["transcript", id, "--json"]).exits(0).stdout;
    let entries: Vec<Value> =
        transcript.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let has = |step: u64, kind: &str, text: &str| {
        let is_it = |it: &Value| {
            it["step"] == step && it["kind"] == kind && it["text"].as_str().unwrap().contains(text)
        };
        assert_eq!(
            entries.iter().filter(|it| is_it(it)).count(),
            1,
            "{step} {kind} {text}:\n{transcript}"
        );
    };
    has(1, "prompt", "Write the parts");
    has(12, "tool_call", "src/part12.txt");
    has(12, "tool_result", "localhost:");

    let replayed = host.runnerd(&["replay", id, "--json"]).exits(0).json();
    assert_eq!([&replayed["same"], &replayed["difference"]], [&json!(true), &Value::Null]);
    assert_eq!(replayed["receipt"]["change"]["files"], receipt["change"]["files"]);
    assert_eq!(replayed["receipt"]["outcome"], "not_published");

    let stricter =
        host.runnerd(&["replay", id, "--policy", &host.write("stricter.json", STRICTER)]).exits(1);
    stricter.says("src/part12.txt: refused now").says("named in step 12");
    assert!(!stricter.stdout.contains("changed in another way"), "{stricter}");
    assert_eq!(repo.new_branches(), branches);
}

#[test]
fn claude_code_replays_to_the_same_tree() {
    is_recorded_and_replayed("claude-code", "anthropic", &twenty_steps(claude_shell, Say("Done.")));
}

#[test]
fn codex_replays_to_the_same_tree() {
    is_recorded_and_replayed("codex", "openai", &twenty_steps(codex_shell, Say("Done.")));
}

#[test]
fn mini_swe_agent_replays_to_the_same_tree() {
    let last = mini_shell("Done.", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT");
    let script = twenty_steps(|command| mini_shell("Next.", command), last);
    is_recorded_and_replayed("mini-swe-agent", "openai", &script);
}

#[test]
fn a_terminal_shows_claude_codes_steps_and_the_evidence_keeps_its_output() {
    let script = [claude_shell("echo fixed > src/add.py; printf 'a\\033[2Jb'"), Say("All done.")];
    let Fixture { host, repo, model: _model, .. } =
        Fixture::new("claude-code", "anthropic", &script);
    let run =
        host.command(&["run", "--repo", repo.arg(), "--agent", "claude-code", "--task", "Fix"]);
    let mut command = harness::clean("sh");
    command.args(["-c", "exec \"$@\" >&2", "sh"]).arg(run.get_program()).args(run.get_args());
    let shown = harness::Terminal::start(&command).wait().exits(0).to_string();
    for line in ["1  Call      Bash", "1  Result", "2  Reply     All done.", "Published"] {
        crate::assert_has(&shown, line);
    }
    assert!(!shown.contains("\"type\":") && !shown.contains("\u{1b}[2J"), "{shown}");
    host.runnerd(&["output", "last"]).exits(0).says("\"type\":");
    host.runnerd(&["transcript", "last"]).exits(2).says("was not recorded");
}
