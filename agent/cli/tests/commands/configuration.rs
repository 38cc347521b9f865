//! `config.json`, `jern.json` and `credentials.json`.

use serde_json::json;

use crate::rig::{KEY, Rig, lacks, shell};

#[test]
fn the_workspace_wins_for_each_key_and_a_flag_over_both() {
    let rig = Rig::with(json!({"default_model": "fast", "budget": {"tokens": 900_000}}));
    rig.configure(json!({
        "default_model": "anthropic/mine",
        "aliases": {"//": "A comment.", "fast": "anthropic/quick"},
        "thinking_tokens": 1024,
        "budget": {"llm_calls": 30, "tokens": 5},
    }));
    rig.agent(&["run", "A task"]).exits(0);
    let request = rig.last_request();
    assert_eq!(
        (&request["model"], &request["thinking"]["budget_tokens"]),
        (&json!("quick"), &json!(1024))
    );
    assert_eq!(
        rig.receipt()["budget"],
        json!({"llm_calls": 30, "tokens": 900_000, "extensions": 0})
    );
    rig.agent(&["--model", "anthropic/flag", "run", "A task", "--budget", "2"]).exits(0);
    assert_eq!(rig.last_request()["model"], "flag");
    assert_eq!(rig.receipt()["budget"]["llm_calls"], 2);
}

#[test]
fn a_provider_of_the_users_gets_its_key_and_the_effort() {
    let mut rig = Rig::new(&[]);
    let proxy = json!({"base_url": format!("{}/v1", rig.address), "api_key_env": "PROXY_KEY"});
    rig.configure(json!({"providers": {"proxy": proxy}, "reasoning_effort": "low"}));
    rig.variables.push("PROXY_KEY=dummy-proxy-key".into());
    rig.agent(&["run", "--model", "proxy/m", "--effort", "high", "A task"]).exits(0).says("Done.");
    let request = rig.last_request();
    assert_eq!(request["path"], "/v1/chat/completions");
    assert_eq!(
        (&request["key"], &request["reasoning_effort"]),
        (&json!("dummy-proxy-key"), &json!("high"))
    );
}

#[test]
fn a_stored_key_is_used_unless_the_environment_has_one() {
    let mut rig = Rig::new(&[]);
    let file =
        rig.put("home/.config/jern/credentials.json", json!({"ANTHROPIC_API_KEY": "dummy-stored"}));
    rig.repo.sh(&format!("chmod 644 {file}"));
    rig.agent(&["run", "A task"]).exits(0).says("run `chmod 600` on it");
    assert_eq!(rig.last_request()["key"], KEY);
    rig.variables.pop();
    rig.repo.sh(&format!("chmod 600 {file}"));
    assert_eq!(rig.agent(&["run", "A task"]).exits(0).stderr, "");
    assert_eq!(rig.last_request()["key"], "dummy-stored");
    rig.put("home/.config/jern/credentials.json", "{\n\"A\": [\"dummy-stored\"]}");
    let ran = rig.agent(&["run", "A task"]).exits(2);
    lacks(&ran.says("credentials.json:2: \"A\" must be a string").stderr, "dummy-stored");
}

#[test]
fn without_a_key_a_run_says_which_to_set_and_writes_nothing() {
    let mut rig = Rig::new(&[]);
    rig.variables.truncate(1);
    rig.agent(&["run", "A task"]).exits(2).says("set ANTHROPIC_API_KEY");
    assert!(!rig.path(".jern").exists());
}

#[test]
fn a_mistake_is_a_startup_error_with_its_file_and_line() {
    let rig = Rig::new(&[]);
    for (text, error) in [
        (
            "{\n\"budget\": {\n\"tokens\": 1,\n\"llm_calls\": \"x\"}}",
            "jern.json:4: budget.llm_calls: ",
        ),
        ("{\n\"budget\": {\"llm_calls\": 0}}", "jern.json:2: budget.llm_calls: "),
        ("{\"thinking_tokens\": 1.5}", "expected a whole number above 0"),
        ("\u{feff}{\r\n\r\n\"reasoning_effort\": \"most\"}", "jern.json:3: reasoning_effort: "),
        (
            "{\"mcp_servers\": {\n\"a\": {\"args\": []}}}",
            "jern.json:2: mcp_servers.a: missing field `command`",
        ),
        (
            "{\"policy\": {\"deny\": [],\n\"edits_withn\": [\"a\"]\n}}",
            "jern.json:2: unknown key \"edits_withn\"",
        ),
        (
            "{\"policy\": {\"deny\": [],\n\n\"edits_within\": [\"../a\"]}}",
            "jern.json:3: policy.edits_within[0]",
        ),
        ("{\"policy\": {\n\"memory\": \"never\"}}", "jern.json:2: policy.memory must be"),
        ("{\n\"policy\": []}", "jern.json:2: policy must be an object"),
        ("{\"policy\": {},\n\"policy\": {}}", "jern.json: duplicate key \"policy\" at line 2"),
        ("{\n\n\"policy\": {},}", "jern.json: is not valid JSON: trailing comma at line 3"),
    ] {
        std::fs::write(rig.path("jern.json"), text).unwrap();
        rig.agent(&["run", "A task"]).exits(2).says(error);
    }
    rig.repo.sh("rm jern.json");
    rig.put("home/.config/jern/config.json", "{\n\"aliases\": 1}");
    rig.agent(&["run", "A task"]).exits(2).says("/.config/jern/config.json:2: aliases: ");
    assert!(rig.model().requests.is_empty());
}

#[test]
fn a_key_that_has_no_effect_is_named() {
    let rig = Rig::new(&[("jern.json", "{\"deny\": [\"shell\"],\n\"budget\": {\"calls\": 1}}")]);
    let ran = rig.agent(&["run", "A task"]).exits(0);
    ran.says("jern.json:1: \"deny\" is no rule at the top level; move it into \"policy\"");
    ran.says("jern.json:2: unknown key \"calls\" has no effect");
}

#[test]
fn a_bad_flag_or_an_empty_task_exits_with_2() {
    let rig = Rig::new(&[]);
    for args in [
        &["run", "--budget", "0", "A task"][..],
        &["run", "--effort", "most", "A task"],
        &["run", "--policy-trust", "abc", "A task"],
        &["run", "--policy-baseline", "absent.json", "A task"],
        &["run", "--agent", "absent", "A task"],
        &["run", " "],
        &["--resume"],
        &["receipt"],
    ] {
        rig.agent(args).exits(2);
    }
    assert!(rig.model().requests.is_empty());
}

#[test]
fn source_sees_the_settings_but_no_servers_token() {
    let rig = Rig::with(
        json!({"budget": {"llm_calls": 9}, "providers": {"p": {"base_url": "https://example.com"}}}),
    );
    let server = json!({"command": "false", "env": {"TOKEN": "dummy-token"}});
    rig.configure(json!({"test_command": "make", "mcp_servers": {"s": server}}));
    let ran =
        rig.script("(Console.write-line jern/workspace-config)", &["--effort", "low"]).exits(0);
    assert_eq!(
        ran.stdout,
        "(:budget (:llm_calls 9) :reasoning_effort \"low\" :test_command \"make\")\n"
    );
}

#[test]
fn the_configuration_can_be_in_another_folder_and_limits_a_commands_time() {
    let mut rig = Rig::new(&[]);
    rig.put("other/config.json", json!({"limits": {"shell_timeout_seconds": 1}}));
    rig.variables.push(format!("JERN_CONFIG_DIR={}", rig.outside("other")));
    rig.answers(&["--yes"], [shell("touch early; sleep 20; touch late")]);
    assert_eq!(rig.repo.sh("ls"), "early\nsrc");
}
