//! Operators' own recipes, mistakes in them, and the recipe for jern with a stand-in.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use harness::Host;
use serde_json::{Value, json};

use crate::model::{Model, Step};
use crate::{AWKWARD_TASK, assert_has, changed, run_agent};

const BASELINE: &str = r#"{
    "policy": { "edits_within": ["src/"], "max_files_edited": 7, "max_lines_changed": 321,
                "allow": ["mcp__jern__start_service"], "deny": [] },
    "environment": { "network_allow": ["docs.example.test"] }
}"#;

/// Puts a shell script on the sandbox's `PATH`, ahead of the host's programs.
fn install(host: &Host, name: &str, script: &str) {
    let path = host.write(&format!("share/bin/{name}"), format!("#!/bin/sh -e\n{script}"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    host.configure(&format!(
        "sandbox.env.PATH = '{}:/usr/bin:/bin'",
        host.path("share/bin").display()
    ));
}

fn rejection(host: &Host, agent: &str, flags: &[&str]) -> Value {
    run_agent(host, &host.project(BASELINE), agent, "Fix it", flags).receipt("rejected")["error"]
        .take()
}

#[test]
fn an_operators_recipe_gives_a_command_variables_files_scratch_paths_and_a_final_message() {
    let host = Host::new();
    let repo = host.project(BASELINE);
    install(
        &host,
        "mine",
        r#"printf '%s\n' "$1" "$MINE_MODEL" "${MINE_CAP-no cap}" $# > src/given
        cat ~/.mine/settings >> src/given; touch ~/.mine/writable
        printf %s "$2" > src/task; cmp src/task "$RUNNERD_TASK_FILE"
        mkdir .mine-cache; echo x | tee .mine-cache/x run.log src/kept.log
        echo '{"kind": "answer", "text": "Early."}'
        echo '{"kind": "answer", "text": "All done."}'
        echo '{"kind": "log", "text": "Closing."}'; echo bye"#,
    );
    host.configure(
        r#"[agents.mine]
        command = ["mine", "--model={model}", ["--cap", "{token_cap}"], "{task}"]
        env = { MINE_MODEL = "{model}", MINE_CAP = "{token_cap}" }
        files = { ".mine/settings" = '{"model": "{model}", "other": "{unknown}"}' }
        scratch_paths = [".mine-cache/", "*.log"]
        final_message = { when = { "/kind" = "answer" }, pointer = "/text" }"#,
    );
    let receipt =
        run_agent(&host, &repo, "mine", AWKWARD_TASK, &["--model", "m-1"]).receipt("published");
    assert_eq!(changed(&receipt), ["src/given", "src/kept.log", "src/task"]);
    assert_eq!(
        repo.published(&receipt, "src/given"),
        "--model=m-1\nm-1\nno cap\n2\n{\"model\": \"m-1\", \"other\": \"{unknown}\"}"
    );
    assert_eq!([&receipt["final_message"], &receipt["task"]], ["All done.", AWKWARD_TASK]);
    assert!(repo.published(&receipt, "src/task").starts_with(AWKWARD_TASK));

    assert_has(rejection(&host, "mine", &[]), "needs --model");
    assert_has(rejection(&host, "mine", &["--model", "x\", \"y"]), "not a model's name");
}

#[test]
fn the_rules_follow_the_task_and_stay_out_of_the_commit() {
    let host = Host::new();
    host.configure(&format!(
        "agents.copy.command = ['cp', '{{task_file}}', 'src/task']
         services.'redis:7'.prefix = {:?}",
        harness::tool("redis-7")
    ));
    let repo = host.project(
        &BASELINE.replace("\"network_allow", "\"services\": [\"redis:7\"], \"network_allow"),
    );
    let receipt = run_agent(&host, &repo, "copy", "Fix it", &[]).receipt("published");
    let told = repo.published(&receipt, "src/task");
    assert!(told.starts_with("Fix it\n\n"), "{told}");
    for rule in
        ["within: src", "at most 7", "at most 321", "docs.example.test", "redis:7", "attempt check"]
    {
        assert_has(&told, rule);
    }
    let message = repo.sh(&format!("git log -1 --format=%B {}", repo.new_branches()[0]));
    assert!(message.starts_with("Fix it\n") && !message.contains("Rules"), "{message}");
}

#[test]
fn a_missing_provider_program_or_recipe_rejects_the_attempt_and_says_what_to_do() {
    let host = Host::new();
    host.configure("sandbox.env.PATH = '/nowhere'");
    let agents = [
        ("claude-code", "[gateway.anthropic]", "@anthropic-ai/claude-code"),
        ("codex", "[gateway.openai]", "@openai/codex"),
        ("mini-swe-agent", "[gateway.anthropic] or [gateway.openai]", "install mini-swe-agent"),
        ("aider", "[gateway.anthropic] or [gateway.openai]", "install aider-chat"),
        ("jern", "[gateway.anthropic] or [gateway.openai]", "jern's release"),
    ];
    for (agent, table, _) in agents {
        assert_has(rejection(&host, agent, &[]), table);
    }
    Model::start(&host, &["anthropic", "openai"], &[Step::Say("Hello.")]);
    for (agent, _, hint) in agents {
        assert_has(rejection(&host, agent, &[]), hint);
    }
    assert_has(
        rejection(&host, "claude", &[]),
        "aider, builtin, claude-code, codex, gemini-cli, jern, mini-swe-agent, opencode",
    );
}

#[test]
fn a_mistake_in_a_recipe_is_named_when_the_configuration_is_read() {
    let mistakes = [
        ("command = []", "must start with a program"),
        ("command = 'x --flag'", "command"),
        ("command = ['x']\nscratch = []", "unknown field `scratch`"),
        ("command = ['x']\nfiles.'../out' = ''", "../out"),
        ("command = ['x']\nfiles.'~/.x' = ''", "~/.x"),
        ("command = ['x']\nproviders = ['nowhere']", "nowhere"),
        ("command = ['x']\nfinal_message.file = '/home/agent/last'", "/home/agent/last"),
        ("command = ['x']\nfinal_message.pointer = 'text'", "leading /"),
        ("command = ['x']\nenv.'A=B' = ''", "A=B"),
    ];
    for (table, cause) in mistakes {
        let host = Host::new();
        host.configure(&format!("[agents.mine]\n{table}"));
        host.run(&host.project(BASELINE), &[], "true").exits(2).says(cause);
    }
}

#[test]
fn a_final_message_is_masked_cut_and_never_read_through_a_link() {
    let host = Host::new();
    host.configure("[agents.mine]\ncommand = ['mine']\nfinal_message.file = 'last'");
    let repo = host.project(BASELINE);
    let secret = format!("SECRET={}", host.write("secret", "hunter2-hunter2"));
    let message = |script: &str| {
        install(&host, "mine", script);
        let ran = run_agent(&host, &repo, "mine", "Fix it", &["--secret", &secret]);
        ran.receipt("no_change")["final_message"].take()
    };
    let long = message("printf '%09992d%s and more' 0 $SECRET > ~/last");
    assert_eq!(long, "0".repeat(9992) + "[masked]");
    assert_eq!(message(&format!("ln -s {} ~/last", host.write("private", "text"))), Value::Null);
    assert_eq!(message("mkfifo ~/last"), Value::Null);
}

/// Checks its arguments as jern documents them, and leaves what jern leaves.
const JERN: &str = r#"
    test "$1 $2 $4 $6 $#" = "run --policy-baseline --policy-trust --model 8"
    test "$JERN_SANDBOX" = external
    python3 - "$3" "$5" <<'END'
import hashlib, json, os, subprocess, sys
policy = json.load(open(sys.argv[1]))["policy"]
text = json.dumps({k: v for k, v in policy.items() if v != []}, sort_keys=True, separators=(",", ":"))
assert policy["max_files_edited"] == 7 and hashlib.sha256(text.encode()).hexdigest() == sys.argv[2]
config = json.load(open(os.path.expanduser("~/.config/jern/config.json")))
assert config["providers"]["openai"]["base_url"] == os.environ["OPENAI_BASE_URL"]
server = config["mcp_servers"]["jern"]
ask = b'{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "stand-in", "version": "1"}}}\n'
assert b'"jern"' in subprocess.check_output([server["command"], *server["args"]], input=ask, env={})
END
    echo "$7 ${JERN_CLOUD_TOKEN_CAP-none} ${JERN_CLOUD_RUN_ID-none}" > src/main.txt
    git commit -qam "jern: edit"
    mkdir .jern/sessions; echo {} > .jern/sessions/one.json
    echo '{"event": "run-finished"}' > .jern/trace-20260101-000000.jsonl
    echo "Edited one file."
"#;

#[test]
fn the_jern_recipe_hands_a_stand_in_the_policy_the_tools_and_the_cap() {
    let host = Host::new();
    Model::start(&host, &["openai"], &[Step::Say("Hello.")]);
    install(&host, "jern", JERN);
    let repo = host.project(BASELINE);
    let receipt =
        run_agent(&host, &repo, "jern", AWKWARD_TASK, &["--model", "m-1"]).receipt("published");
    assert_eq!(changed(&receipt), ["src/main.txt"]);
    assert_eq!(repo.published(&receipt, "src/main.txt"), "openai/m-1 none none");
    assert_eq!(receipt["final_message"], "Edited one file.");
    assert_has(&receipt["notices"], "the agent's own account");
    host.runnerd(&["export", receipt["attempt"].as_str().unwrap(), "bundle"]).exits(0);
    let trace = fs::read(host.path("bundle/agent-trace.jsonl")).unwrap();
    let trace: Value = serde_json::from_slice(&trace).unwrap();
    assert_eq!(trace, json!({ "event": "run-finished" }));

    let receipt =
        run_agent(&host, &repo, "jern", "Fix it", &["--token-cap", "500"]).receipt("published");
    let given = repo.published(&receipt, "src/main.txt");
    let id = given.split_once(" 500 run_").unwrap().1;
    assert!(id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit()), "{given}");
}

#[test]
fn a_table_without_a_command_amends_a_built_in_recipe_and_the_model_picks_the_provider() {
    let host = Host::new();
    Model::start(&host, &["anthropic", "openai"], &[Step::Say("Hello.")]);
    install(&host, "jern", r#"echo "$7 $EXTRA""#);
    host.configure("[agents.jern]\ndefault_model.anthropic = 'local-1'\nenv.EXTRA = 'yes'");
    let repo = host.project(BASELINE);
    let given = |flags| {
        run_agent(&host, &repo, "jern", "Fix it", flags).receipt("no_change")["final_message"]
            .take()
    };
    assert_eq!(given(&[]), "anthropic/local-1 yes");
    assert_eq!(given(&["--model", "openai/org/m-2"]), "openai/org/m-2 yes");
    assert_has(rejection(&host, "jern", &["--model", "m-2"]), "anthropic/m-2 or openai/m-2");

    host.configure("agents.jern.command = ['echo', 'replaced', '{task_file}']");
    run_agent(&host, &repo, "jern", "Fix it", &[]).exits(0).says("replaced /run/runnerd/task");
}
