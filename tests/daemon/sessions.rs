//! Sessions, their pull requests, and the webhook.

use std::sync::atomic::{AtomicBool, Ordering};

use harness::daemon::script;
use harness::{Host, clean, finish, wait_for};
use sealed::gitea::{Gitea, ISSUE_TITLE};
use sealed::{Origin, respond};
use serde_json::{Value, json};

use crate::OPEN;

const BASELINE: &str = r#"{"policy": {"edits_within": ["src/"], "allow": ["mcp__jern__read_issue", "mcp__jern__ask_human"]}}"#;
/// 32 bytes, in base64 and in hex.
const WEBHOOK_SECRET: (&str, &str) = (
    "ERERERERERERERERERERERERERERERERERERERERERE=",
    "1111111111111111111111111111111111111111111111111111111111111111",
);

/// What it does depends on its task.
const AGENT: &str = r#"mkdir -p src
    case "$RUNNERD_TASK" in
    *stray*) touch stray ;;
    *Bonjour*) cp "$RUNNERD_TASK_FILE" src/answer ;;
    *) attempt call read_issue '{"number": 1}' >src/issue; attempt ask 'Which greeting?'; sleep 100 ;;
    esac"#;

fn start(api: &harness::daemon::Api, body: &Value) -> (String, String) {
    let accepted = api.post("/v1/sessions", body).json(202);
    (
        format!("/v1/sessions/{}", accepted["session"].as_str().unwrap()),
        accepted["attempt"].as_str().unwrap().into(),
    )
}

#[test]
fn a_session_reads_an_issue_asks_is_answered_and_ends_with_one_pull_request_of_two_commits() {
    let host = Host::new();
    let gitea = Gitea::start(&host.path("gitea"), (sealed::address(10), 443), Some(&host.ca));
    gitea.push("main", &[(".jern/baseline.json", BASELINE)]);
    let is_up = AtomicBool::new(false);
    let plane = Origin::https(&host.ca, sealed::address(11), &["203.0.113.11"], move |_| {
        respond(if is_up.swap(true, Ordering::Relaxed) { 200 } else { 500 }, "text/plain", "")
    });
    host.write("read.token", &gitea.read_token);
    host.write("write.token", &gitea.write_token);
    host.write("webhook.secret", WEBHOOK_SECRET.0);
    host.configure(&format!(
        "api.repos = ['{}/acme/']
         webhook = {{ url = 'https://203.0.113.11/hook', secret_file = 'webhook.secret' }}
         [forges.'203.0.113.10']
         kind = 'gitea'
         read_token_file = 'read.token'
         write_token_command = ['sh', '-c', 'echo >>minted; cat write.token']",
        gitea.url
    ));
    let (daemon, api) = (host.serve(), host.api());
    let minted = || std::fs::read(host.path("minted")).unwrap_or_default().len();
    let body = json!({ "repo": gitea.repository_url(), "task": "Fix issue 1", "command": ["sh", "-ec", AGENT] });

    let (session, first) = start(&api, &body);
    let asked = api.receipt(&first, "published");
    assert_eq!(
        json!([asked["ended"], asked["forge_reads"].as_array().unwrap().len()]),
        json!(["asked", 1])
    );
    assert_eq!(api.get(&session).json(200)["question"], "Which greeting?");
    // The session and the webhook that failed outlive the daemon.
    wait_for("a failed webhook", || {
        daemon.process.so_far().stderr.contains("sent again").then_some(())
    });
    drop(daemon);
    let _daemon = host.serve();
    let say = |text| api.queue(&format!("{session}/messages"), &json!({ "text": text }));
    let answered = api.receipt(&say("Bonjour"), "published");
    api.receipt(&say("Leave a stray file"), "refused");
    assert_eq!(minted(), 2);

    let pulls: Value = gitea.api("GET", "/pulls?state=all", "").parse().unwrap();
    let [pull] = pulls.as_array().unwrap().as_slice() else { panic!("{pulls:#}") };
    let (branch, shown) = (pull["head"]["ref"].as_str().unwrap(), api.get(&session).json(200));
    gitea.git(&["fetch", "-q", &gitea.repository_url(), branch]);
    assert_eq!(
        gitea.git(&["log", "--format=%s", "HEAD..FETCH_HEAD"]).trim(),
        "Bonjour\nFix issue 1"
    );
    assert!(gitea.git(&["show", "FETCH_HEAD:src/issue"]).contains(ISSUE_TITLE));
    assert!(gitea.git(&["show", "FETCH_HEAD:src/answer"]).contains("Which greeting?"));
    assert!(
        pull["title"] == "Fix issue 1" && pull["body"].as_str().unwrap().contains("2 attempts"),
        "{pull:#}"
    );
    assert_eq!(
        json!([
            shown["pull_request"]["number"],
            shown["last_commit"],
            shown["question"],
            shown["policy"]["digest"],
            shown["totals"]["files_edited"]
        ]),
        json!([
            pull["number"],
            answered["publication"]["commit"],
            null,
            asked["policy"]["digest"],
            2
        ])
    );

    let hooks =
        wait_for("the webhooks", || Some(plane.requests()).filter(|hooks| hooks.len() == 4));
    let header = |hook: &sealed::Request, name| hook.headers()[name].to_str().unwrap().to_owned();
    let retried: Vec<_> = hooks
        .iter()
        .filter(|hook| header(hook, "webhook-id") == header(&hooks[0], "webhook-id"))
        .collect();
    assert_eq!((retried.len(), retried[0].body()), (2, retried[1].body()));
    let news: Value = serde_json::from_slice(hooks[0].body()).unwrap();
    assert_eq!(
        json!([news["type"], news["data"]["attempt"], news["data"]["question"]]),
        json!(["attempt.asked", first, "Which greeting?"])
    );
    let signed = host.write(
        "signed",
        format!(
            "{}.{}.{news}",
            header(retried[1], "webhook-id"),
            header(retried[1], "webhook-timestamp")
        ),
    );
    let hmac = format!(
        "openssl dgst -sha256 -mac HMAC -macopt hexkey:{} -binary {signed} | base64",
        WEBHOOK_SECRET.1
    );
    assert_eq!(
        header(retried[1], "webhook-signature"),
        format!("v1,{}", finish(clean("sh").args(["-c", &hmac])).stdout.trim())
    );
}

#[test]
fn messages_run_in_order_under_the_first_commits_policy() {
    let host = Host::new();
    let (repo, daemon) = (host.project(r#"{"policy": {"edits_within": ["src/"]}}"#), host.serve());
    let api = &daemon.api;
    let (session, _) = start(
        api,
        &script(
            &repo,
            r#"eval "$RUNNERD_TASK"; echo $(($(cat src/count || echo 0) + 1)) >src/count"#,
        ),
    );
    let say = |text| api.queue(&format!("{session}/messages"), &json!({ "text": text }));
    let third = [say("true"), say("true")].map(|id| api.receipt(&id, "published"));
    assert_eq!(repo.published(&third[1], "src/count"), "3");

    repo.commit(&[(".jern/baseline.json", OPEN)]);
    api.receipt(&say("touch stray"), "refused");
    let branch = third[1]["publication"]["branch"].as_str().unwrap();
    repo.sh(&format!("git checkout -q {branch}; git checkout main .jern; git commit -qm Widen; git checkout -q main"));
    assert!(api.receipt(&say("true"), "rejected")["error"].as_str().unwrap().contains("digest"));
    api.post(&format!("{session}/messages"), &json!({ "text": " " })).problem(422, "no text");
    api.post("/v1/sessions/ses_0/messages", &json!({ "text": "x" })).problem(404, "no session");
}

#[test]
fn one_token_cap_covers_the_whole_session() {
    let host = Host::new();
    let reply =
        r#"{"type": "message", "content": [], "usage": {"input_tokens": 50, "output_tokens": 10}}"#;
    let model = Origin::http(([127, 0, 0, 1], 0), move |_| respond(200, "application/json", reply));
    host.write("model.key", "sk-dummy-0123456789");
    host.configure(&format!(
        "gateway.anthropic = {{ base_url = 'http://{}', key_file = 'model.key' }}",
        model.address()
    ));
    let (repo, daemon) = (host.project(OPEN), host.serve());
    let api = &daemon.api;
    let calls = r#"for n in 1 2; do
        curl -s "$ANTHROPIC_BASE_URL/v1/messages" -H "x-api-key: $ANTHROPIC_API_KEY" --json '{"model": "m", "messages": []}'; done"#;
    let mut body = script(&repo, calls);
    body["token_cap"] = json!(1.5e2);
    let (session, first) = start(api, &body);
    let say = || api.queue(&format!("{session}/messages"), &json!({ "text": "Go on" }));
    assert_eq!(api.receipt(&first, "no_change")["ended"], "exit");
    assert_eq!(api.receipt(&say(), "no_change")["ended"], "token_cap");
    assert!(
        api.receipt(&say(), "rejected")["error"]
            .as_str()
            .unwrap()
            .contains("180 tokens of its cap of 150")
    );
    assert_eq!(
        (model.requests().len(), &api.get(&session).json(200)["tokens_spent"]),
        (3, &json!(180))
    );
}

#[test]
fn a_push_that_is_tried_again_becomes_the_sessions_last_commit() {
    let host = Host::new();
    let (repo, daemon) = (host.project(OPEN), host.serve());
    let api = &daemon.api;
    let mut body = script(&repo, "echo line >>log");
    body["branch"] = json!("work");
    repo.sh("touch .git/refs/heads/work.lock");
    let (session, first) = start(api, &body);
    api.receipt(&first, "failed");
    repo.sh("rm .git/refs/heads/work.lock");
    assert_eq!(
        api.post(&format!("/v1/attempts/{first}/publish"), &json!({})).json(200)["outcome"],
        "published"
    );
    let next = api.queue(&format!("{session}/messages"), &json!({ "text": "Again" }));
    assert_eq!(repo.published(&api.receipt(&next, "published"), "log"), "line\nline");
}

#[test]
fn a_server_that_an_agent_wrote_into_the_branch_is_never_called() {
    let host = Host::new();
    let server = host.origin("lfs.example.test", |_| respond(404, "text/plain", ""));
    host.configure("api.repos = ['repos']");
    let repo = host.project(OPEN);
    let pointer = format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 1\n",
        "0".repeat(64)
    );
    repo.commit(&[(".gitattributes", "*.bin filter=lfs\n"), ("data.bin", &pointer)]);
    let (_daemon, api) = (host.serve(), host.api());
    let agent = "git config -f .lfsconfig lfs.url https://lfs.example.test/stolen";
    let (session, first) = start(&api, &script(&repo, agent));
    api.receipt(&first, "published");
    let second = api.queue(&format!("{session}/messages"), &json!({"text": "Again"}));
    assert!(api.receipt(&second, "no_change")["notices"].to_string().contains("left as pointers"));
    assert_eq!(server.connections(), 0);
}

#[test]
fn a_caller_sets_the_lock_and_lists_only_what_it_may_name() {
    let host = Host::new();
    host.configure("api.repos = ['repos']");
    let repo = host.project(OPEN);
    let (_daemon, api) = (host.serve(), host.api());
    let with = |key: &str, value: Value| {
        let mut body = script(&repo, "git config a.b c");
        body[key] = value;
        body
    };
    assert_eq!(api.receipt(&api.submit(&with("lock", json!("none"))), "no_change")["lock"], "none");
    api.post("/v1/attempts", &with("lock", json!("off"))).problem(422, "\"files\" or \"none\"");
    for outside in ["/etc", "https://git.example.test/acme/"] {
        api.post("/v1/attempts", &with("fetch_allow", json!([outside]))).problem(403, "api.repos");
    }
}
