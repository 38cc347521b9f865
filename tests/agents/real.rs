//! The real agents, at the versions in scripts/tools, with nothing configured but a provider.

use harness::{Host, Repo, tool};
use serde_json::{Value, json};

use crate::model::Step::{Call, Exec, Fail, Say};
use crate::model::{Model, Step};
use crate::{AWKWARD_TASK, assert_has, changed, run_agent};

const BASELINE: &str = r#"{
    "policy": { "edits_within": ["src/"], "allow": ["mcp__jern__start_service"] },
    "environment": { "services": ["redis:7"] }
}"#;
const BROKEN: &str = "def add(a, b):\n    return a - b\n";
const FIXED: &str = "def add(a, b):\n    return a + b";
const FIX: &str = "sed -i 's/a - b/a + b/' src/add.py";
/// Agents may start a login shell, or keep variables that look secret from their commands.
const CHECK: &str = "attempt check && echo \"token of ${#TEST_TOKEN} characters\"";
const DONE: &str = "I made \"add\" add.\nThat is all.";
/// Prints `+PONG`.
const PING: &str = "python3 -c 'import os, socket, urllib.parse as p
u = p.urlparse(os.environ[\"REDIS_URL\"]); s = socket.create_connection((u.hostname, u.port))
s.sendall((f\"AUTH {u.password}\\r\\n\" * bool(u.password) + \"PING\\r\\nQUIT\\r\\n\").encode())
print(s.makefile().read())'";

pub(crate) struct Fixture {
    agent: &'static str,
    pub(crate) host: Host,
    pub(crate) repo: Repo,
    pub(crate) model: Model,
}

impl Fixture {
    pub(crate) fn new(agent: &'static str, provider: &str, script: &[Step]) -> Self {
        let (host, folder) = (Host::new(), tool(agent));
        host.configure(&format!(
            "sandbox = {{ read_only = [{folder:?}], env.PATH = '{}/bin:/usr/local/bin:/usr/bin:/bin' }}
             services.'redis:7'.prefix = {:?}",
            folder.display(),
            tool("redis-7"),
        ));
        let repo = host.repo(&[(".jern/baseline.json", BASELINE), ("src/add.py", BROKEN)]);
        Self { agent, model: Model::start(&host, &[provider], script), host, repo }
    }

    /// Checks all that every agent must do, and returns the receipt.
    fn fixes(&self, task: &str, flags: &[&str]) -> Value {
        let ran = run_agent(&self.host, &self.repo, self.agent, task, flags);
        let receipt = ran.receipt("published");
        assert_eq!(changed(&receipt), ["src/add.py"]);
        assert_eq!(self.repo.published(&receipt, "src/add.py"), FIXED);
        assert!(self.model.heard(0, task) && self.model.heard(0, "attempt check"), "{ran}");
        assert_eq!(receipt["network"]["denied"], json!([]), "it asked for a host");
        self.model.assert_billed_as_on(&receipt);
        receipt
    }

    /// The gateway left nothing out, and the agent ended by itself.
    fn finishes(&self, task: &str) -> Value {
        let receipt = self.fixes(task, &["--env", "TEST_TOKEN=12345"]);
        assert_eq!([&receipt["ended"], &receipt["notices"]], [&json!("exit"), &json!([])]);
        receipt
    }

    fn assert_commands_worked(&self, receipt: &Value) {
        assert_eq!(receipt["services"]["started"], json!(["redis:7"]));
        for output in ["+PONG", "would pass: 1 file", "token of 5 characters"] {
            assert!(self.model.heard(self.model.requests().len() - 1, output), "no {output:?}");
        }
    }

    /// The first reply crosses the cap, and holds the fix. The repository has no baseline.
    fn is_capped(&self, flags: &[&str]) {
        self.repo.sh("git rm -rq .jern; git commit -qm Plain");
        let receipt = self.fixes("Fix src/add.py", &[flags, &["--token-cap", "1000"]].concat());
        assert_eq!(receipt["notices"], json!(["The agent reached the token cap."]));
        assert_eq!(
            [&receipt["ended"], &receipt["model"]["calls"]],
            [&json!("token_cap"), &json!(1)]
        );
    }
}

pub(crate) fn claude_shell(command: &str) -> Step {
    Call("", "Bash", json!({ "command": command }))
}

#[test]
fn claude_code_starts_redis_over_mcp_and_fixes_a_file() {
    let file = "/repo/src/add.py";
    let script = [
        Call("", "mcp__jern__start_service", json!({ "service": "redis:7" })),
        claude_shell(PING),
        Call("", "Read", json!({ "file_path": file })),
        Call(
            "",
            "Edit",
            json!({ "file_path": file, "old_string": "a - b", "new_string": "a + b" }),
        ),
        claude_shell(CHECK),
        Say(DONE),
    ];
    let fixture = Fixture::new("claude-code", "anthropic", &script);
    fixture.repo.commit(&[("CLAUDE.md", "Indent by four spaces.")]);
    let receipt = fixture.finishes(&format!("/clear {AWKWARD_TASK}"));
    assert!(fixture.model.heard(0, "mcp__jern__start_service"));
    assert!(fixture.model.heard(0, "Indent by four spaces."));
    fixture.assert_commands_worked(&receipt);
    assert_eq!(receipt["final_message"], DONE);
}

#[test]
fn claude_codes_partial_work_is_published_at_the_cap() {
    Fixture::new("claude-code", "anthropic", &[claude_shell(FIX), claude_shell("date > src/more")])
        .is_capped(&[]);
}

pub(crate) fn codex_shell(command: &str) -> Step {
    Exec(format!("text(await tools.exec_command({}))", json!({ "cmd": command })))
}

#[test]
fn codex_starts_redis_over_mcp_and_fixes_a_file() {
    let script = [
        Exec("text(await tools.mcp__jern__start_service({service: 'redis:7'}))".into()),
        codex_shell(PING),
        codex_shell(FIX),
        codex_shell(CHECK),
        Say(DONE),
    ];
    let fixture = Fixture::new("codex", "openai", &script);
    let receipt = fixture.finishes(AWKWARD_TASK);
    fixture.assert_commands_worked(&receipt);
    assert_eq!(receipt["final_message"], DONE);
}

#[test]
fn codexs_partial_work_with_a_local_model_is_published_at_the_cap() {
    let script =
        [FIX, "date > src/more"].map(|cmd| Call("", "exec_command", json!({ "cmd": cmd })));
    let fixture = Fixture::new("codex", "openai", &script);
    fixture.is_capped(&["--model", "local-1"]);
    assert_eq!(fixture.model.requests()[0]["model"], "local-1");
}

pub(crate) fn mini_shell(text: &'static str, command: &str) -> Step {
    Call(text, "bash", json!({ "command": command }))
}

#[test]
fn mini_swe_agent_starts_redis_from_its_shell_and_fixes_a_file() {
    let script = [
        mini_shell("Starting.", &format!("attempt start-service redis:7 && {PING}")),
        mini_shell("Fixing.", FIX),
        mini_shell("Checking.", CHECK),
        mini_shell(DONE, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"),
    ];
    let fixture = Fixture::new("mini-swe-agent", "openai", &script);
    let receipt = fixture.finishes(AWKWARD_TASK);
    fixture.assert_commands_worked(&receipt);
    assert_eq!(receipt["final_message"], DONE);
}

#[test]
fn mini_swe_agent_on_anthropic_is_ended_at_the_cap_though_it_would_retry() {
    let script = [mini_shell("Fixing.", FIX), mini_shell("More.", "date > src/more")];
    Fixture::new("mini-swe-agent", "anthropic", &script).is_capped(&[]);
}

fn opencode_fixes_a_file(provider: &str) {
    let shell =
        |command: &str| Call("", "bash", json!({ "command": command, "description": "Run" }));
    let start = Call("", "jern_start_service", json!({ "service": "redis:7" }));
    let fixture = Fixture::new(
        "opencode",
        provider,
        &[start, shell(PING), shell(FIX), shell(CHECK), Say(DONE)],
    );
    let receipt = fixture.finishes(AWKWARD_TASK);
    fixture.assert_commands_worked(&receipt);
    assert_eq!(receipt["final_message"], DONE);
}

#[test]
fn opencode_starts_redis_over_mcp_and_fixes_a_file_on_anthropic() {
    opencode_fixes_a_file("anthropic");
}

#[test]
fn opencode_starts_redis_over_mcp_and_fixes_a_file_on_openai() {
    opencode_fixes_a_file("openai");
}

#[test]
fn gemini_cli_starts_redis_over_mcp_fixes_a_file_and_is_replayed() {
    let shell = |command: &str| Call("", "run_shell_command", json!({ "command": command }));
    let start = Call("", "mcp_jern_start_service", json!({ "service": "redis:7" }));
    let fixture = Fixture::new(
        "gemini-cli",
        "gemini",
        &[start, shell(PING), shell(FIX), shell(CHECK), Say(DONE)],
    );
    fixture.host.configure("gateway.record = true");
    // It lists its skills in the order in which their folders happen to be read.
    fixture.repo.sh(r#"mkdir .gemini; echo '{"skills": {"enabled": false}}' >.gemini/settings.json
           git add .gemini; git commit -qm 'No skills'"#);
    let receipt = fixture.finishes(AWKWARD_TASK);
    assert!(!fixture.model.heard(0, "skill-creator"));
    fixture.assert_commands_worked(&receipt);
    assert_eq!(receipt["final_message"], DONE);
    fixture.host.runnerd(&["replay", "last"]).exits(0).says("5 steps as recorded");
}

const AIDER_EDIT: &str = "I made it add.\n\nsrc/add.py\n```python\n<<<<<<< SEARCH\n    return a - b\n\
                          =======\n    return a + b\n>>>>>>> REPLACE\n```\n";

fn aider_fixes_a_file(provider: &str) {
    let fixture = Fixture::new("aider", provider, &[Say(AIDER_EDIT)]);
    let task = format!("/exit {AWKWARD_TASK} Fix src/add.py as https://docs.example.test/add says");
    assert_eq!(fixture.finishes(&task)["final_message"], AIDER_EDIT.trim());
}

#[test]
fn aider_fixes_a_file_on_openai() {
    aider_fixes_a_file("openai");
}

#[test]
fn aider_fixes_a_file_on_anthropic() {
    aider_fixes_a_file("anthropic");
}

#[test]
fn a_providers_error_is_on_the_receipt_though_aider_exits_with_0() {
    let Fixture { host, repo, model, .. } =
        Fixture::new("aider", "openai", &[Fail(401, "That key has expired")]);
    let receipt =
        run_agent(&host, &repo, "aider", "Fix it", &["--model", "local-1"]).receipt("no_change");
    assert_has(&receipt["model"]["last_error"], "That key has expired");
    assert_eq!(model.requests()[0]["model"], "local-1");
}
