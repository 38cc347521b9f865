//! The console in real Chromium. Python scripts do the driving.

use std::path::Path;
use std::process::Command;

use harness::daemon::script;
use harness::{Host, Running, checkout, clean, finish, tool};
use sealed::gitea::Gitea;
use serde_json::{Value, json};

use crate::fixture::*;
use crate::hostile;
use crate::model::{Model, Step};

fn words(command: &Command) -> Value {
    let all = [command.get_program()].into_iter().chain(command.get_args());
    all.map(|word| word.to_str()).collect()
}

/// Runs a script with these facts. Unless they have a link, it starts `runnerd console` for one.
fn drive(host: &Host, script: &str, mut facts: Value) {
    let _console = facts["link"].is_null().then(|| {
        let mut console = Running::start(&mut host.command(&["console"]));
        facts["link"] = console.wait_until_it_says("Ctrl-C").stdout.trim().into();
        console
    });
    facts["runnerd"] = words(&host.command(&[]));
    facts["go"] = json!(host.path("share/go"));
    facts["screenshots"] = json!(Path::new(env!("CARGO_TARGET_TMPDIR")).join("console"));
    let mut python = clean(tool("browser").join("bin/python"));
    python.env("HOME", host.path("")).arg("-B").arg(checkout().join("tests/review").join(script));
    finish(python.arg(facts.to_string())).exits(0);
}

#[test]
fn every_page_works_in_chromium_in_both_themes_and_hostile_text_stays_text() {
    let fixture = Fixture::new();
    let (published, refused) = (fixture.published(), fixture.refused());
    let altered = fixture.run("no_change", &["--task", "Do nothing"], "true");
    fixture.alter(&format!("state/attempts/{altered}/receipt.json"), "no_change", "published");
    hostile::plant(&fixture.host);

    let script = format!("curl -s https://{PASTE}/ || until [ -e $SHARE/go ]; do sleep 0.05; done");
    let slow = fixture.host.attempt(&fixture.repo, &["--task", "Wait for a sign"], &script);
    let facts = json!({
        "published": published,
        "refused": refused,
        "altered": altered,
        "hostile": hostile::ATTEMPT,
        "hostile_repo": hostile::REPO_ID,
        "slow_attempt": words(&slow),
    });
    drive(&fixture.host, "browser.py", facts);

    let audit = fixture.lines(&["audit", "--actor", "root"]);
    let changes = audit.iter().filter_map(|entry| entry["action"].as_str());
    assert_eq!(changes.collect::<Vec<_>>(), ["held", "added", "edited", "retired", "deleted"]);
    assert!(column(&audit, "event").ends_with(&["memory_edited", "memory_deleted"]));
}

#[test]
fn a_reader_sees_the_gravest_first_and_keeps_their_place() {
    let fixture = Fixture::new();
    let secret = format!("KEY={}", fixture.host.write("key", "a-dummy-secret-value"));
    let script = r#"for n in $(seq 130); do echo $n >stray$n; done
        for n in $(seq 8); do seq 1500 >src/long$n; done; for n in $(seq 30); do echo $n >src/short$n; done
        echo greeting >'src/héllo wörld.txt'; ln -s /etc/passwd src/zz-link; echo "$KEY" >src/zz-key"#;
    let crowded =
        fixture.run("refused", &["--task", "Break every rule", "--secret", &secret], script);
    let script = "seq -f 'line %g' 300; until [ -e $SHARE/go ]; do sleep 0.05; done
        seq -f 'line %g' 301 400; seq 900 >src/table";
    let slow = fixture.host.attempt(&fixture.repo, &["--task", "Wait for a sign"], script);
    drive(&fixture.host, "reading.py", json!({ "crowded": crowded, "slow_attempt": words(&slow) }));
}

#[test]
fn no_write_is_lost_repeated_or_applied_to_something_unseen() {
    let host = Host::new();
    drive(&host, "writing.py", json!({}));
    let history = ["claims", "history", "1", "--repo", "https://git.example.com/acme/new"];
    host.runnerd(&history).exits(0).says("Prices are whole cents.").says("retired by root");
}

#[test]
fn over_tls_an_admin_follows_the_queue_cancels_pushes_again_and_answers() {
    let host = Host::new();
    let gitea = Gitea::start(&host.path("gitea"), (sealed::address(10), 443), Some(&host.ca));
    let baseline = r#"{"policy": {"allow": ["mcp__jern__ask_human", "mcp__jern__start_service"]},
        "environment": {"services": ["redis:7"]}}"#;
    gitea.push("main", &[(".jern/baseline.json", baseline)]);
    let _model = Model::start(&host, &["anthropic"], &[Step::Say("Hello.")]);
    let (certificate, key) = host.ca.issue_pem(&["203.0.113.5"]);
    for (name, text) in
        [("api.pem", &certificate), ("api.key", &key), ("token", &gitea.write_token)]
    {
        host.write(name, text);
    }
    host.configure(&format!(
        "limits.attempts = 1
         api = {{ listen = '203.0.113.5:8443', tls_cert = 'api.pem', tls_key = 'api.key', repos = ['repos', '{}/acme/'] }}
         forges.'203.0.113.10' = {{ kind = 'gitea', read_token_file = 'token', write_token_file = 'token' }}",
        gitea.url
    ));
    host.configure(&format!("services.'redis:7'.prefix = {:?}", tool("redis-7")));
    let (daemon, api, repo) = (host.serve(), host.api(), host.project(r#"{"policy": {}}"#));
    let agent = r#"case "$RUNNERD_TASK" in *Bonjour*) cp "$RUNNERD_TASK_FILE" answer; exit ;; esac
        curl -s "$ANTHROPIC_BASE_URL/v1/messages" -H "x-api-key: $ANTHROPIC_API_KEY" --json '{"model": "small", "messages": []}'
        attempt start-service redis:7; echo Hello >greeting; attempt ask 'Which greeting?'; sleep 100"#;
    let body = json!({ "repo": gitea.repository_url(), "task": "Greet the reader", "command": ["sh", "-ec", agent] });
    let asked = api.queue("/v1/sessions", &body);
    let receipt = api.receipt(&asked, "published");
    let submit = |key: &str, value: &str, text| {
        let mut body = script(&repo, text);
        body[key] = value.into();
        api.submit(&body)
    };
    repo.sh("touch .git/refs/heads/work.lock");
    let unpushed = submit("branch", "work", "echo line >>log");
    api.receipt(&unpushed, "failed");
    let running = submit("task", "Take the only slot", "attempt check; sleep 170");
    api.follow_until(&running, "tool_call");
    let token = |role| host.runnerd(&["token", "create", role, "--role", role]).exits(0).stdout;
    let facts = json!({
        "link": format!("https://203.0.113.5:8443/console/login?token={}", token("admin").trim()),
        "maintainer": token("maintain").trim(),
        "asked": asked,
        "url": receipt["repo"],
        "pull": receipt["publication"]["pull_request"]["url"],
        "unpushed": unpushed,
        "lock": repo.path().join(".git/refs/heads/work.lock"),
        "running": running,
        "queued": submit("task", "Wait in the queue", "true"),
    });
    drive(&host, "served.py", facts);
    let audit = host.runnerd(&["audit", "--actor", "token:admin", "--json"]).exits(0);
    audit.says("cancelled").says("publish_retried").says("dispatched");

    let lost = submit("task", "Outlive the daemon", "attempt check; sleep 170");
    api.follow_until(&lost, "tool_call");
    let get = crate::bulk::console(&host);
    get("/console/fleet/attempts?state=running").says(&lost);
    drop(daemon);
    harness::wait_for("its end", || {
        get("/console/fleet").stdout.contains("No daemon is running").then_some(())
    });
    get("/console/fleet").says(r#"Running</span><strong class="plain"><span class="zero">0<"#);
    get("/console/fleet/attempts?state=lost").says(&lost);
}
