//! Recordings, transcripts and replays, with the built-in agent or curl as the agent.

use std::fs;

use harness::{Host, Repo, Running, finish};
use serde_json::{Value, json};

use crate::model::Step::{self, Call, Say};
use crate::model::{KEY, Model};
use crate::{assert_has, audit, run_agent, state_files_with};

const BASELINE: &str = r#"{"policy": {"edits_within": ["src/"], "memory": "allow", "allow": ["shell", "write_file"]}}"#;
const SECRET: &str = "s3cret-of-the-attempt-91c4";

fn shell(command: &str) -> Step {
    Call("", "shell", json!({ "command": command }))
}

fn start(script: &[Step]) -> (Host, Repo, Model) {
    let host = Host::new();
    let (model, repo) = (Model::start(&host, &["anthropic"], script), host.project(BASELINE));
    (host, repo, model)
}

fn record(host: &Host, repo: &Repo, flags: &[&str]) -> Value {
    run_agent(host, repo, "builtin", "Do it", &[&["--record"], flags].concat()).receipt("published")
}

fn id(receipt: &Value) -> &str {
    receipt["attempt"].as_str().unwrap()
}

fn export(host: &Host, receipt: &Value) -> String {
    let bundle = host.path("bundle").display().to_string();
    host.runnerd(&["export", id(receipt), &bundle]).exits(0);
    bundle
}

#[test]
fn a_recording_is_off_by_default_masked_encrypted_and_signed() {
    let script =
        [shell("echo $TOKEN; printf 'x\\033[2J```<b>'; echo new > src/new"), Say("A rare reply.")];
    let (host, repo, _model) = start(&[script.clone(), script].concat());
    let plain = run_agent(&host, &repo, "builtin", "Do it", &[]).receipt("published");
    assert_eq!(plain["recording"], Value::Null);
    host.runnerd(&["transcript", id(&plain)]).exits(2).says("run it with --record");
    host.runnerd(&["replay", id(&plain)]).exits(2).says("run it with --record");

    let receipt =
        record(&host, &repo, &["--secret", &format!("TOKEN={}", host.write("token", SECRET))]);
    let text = host.runnerd(&["transcript", id(&receipt)]).exits(0).stdout;
    for part in [
        "   1  Prompt    Do it",
        "   1  Call      shell {",
        "   1  Result    [masked]",
        "\\u{1b}[2J",
        "   2  Reply     A rare reply.",
    ] {
        assert_has(&text, part);
    }
    host.runnerd(&["transcript", id(&receipt), "--md"])
        .exits(0)
        .says("**Step 1: Result** `shell`\n\n````text");
    assert_eq!(state_files_with(&host, "You are a coding agent"), [""; 0]);

    let (bundle, key) =
        (export(&host, &receipt), host.write("key.pem", host.runnerd(&["key"]).stdout));
    for name in ["recording.jsonl", "transcript.jsonl"] {
        let (path, verify) =
            (format!("{bundle}/{name}"), || host.runnerd(&["verify", &bundle, "--key", &key]));
        let text = fs::read_to_string(&path).unwrap();
        assert!(
            text.contains("A rare reply.") && !text.contains(SECRET) && !text.contains(KEY),
            "{text}"
        );
        verify().exits(0);
        fs::write(&path, text.replace("A rare", "No rare")).unwrap();
        verify().exits(1).says(name);
        fs::write(&path, text).unwrap();
    }
}

#[test]
fn a_replay_shows_the_first_step_that_differs_and_stores_nothing() {
    let remember = Call("", "memory_write", json!({ "key": "k", "value": "v" }));
    let (host, repo, model) =
        start(&[remember, shell("cat docs/guide.md | tee src/copy"), Say("Done.")]);
    let receipt = record(&host, &repo, &[]);
    let stored = || (model.requests().len(), repo.new_branches(), audit(&host, "memory").len());
    let before = stored();
    assert_eq!(before.2, 1);
    repo.commit(&[("docs/guide.md", "another guide\n")]);
    host.runnerd(&["replay", id(&receipt)]).exits(0).says("3 steps as recorded");
    let ran = host.runnerd(&["replay", id(&receipt), "--ref", "main"]).exits(1);
    ran.says("step 2 is the first that differs, in a tool's result")
        .says("Actual    another guide");
    ran.says("src/copy: changed in another way; named in step 2");
    let unlisted = host.write("p.json", r#"{"policy": {"memory": "allow"}}"#);
    host.runnerd(&["replay", id(&receipt), "--policy", &unlisted])
        .exits(1)
        .says("Actual    denied: ");
    host.runnerd(&["replay", id(&receipt), "--policy", &host.write("p.json", "{")]).exits(2);
    host.runnerd(&["replay", id(&receipt), "--image", "absent"]).exits(2).says("absent");
    assert_eq!(stored(), before);
}

#[test]
fn a_bundle_replays_on_a_host_with_no_provider_and_chooses_nothing_there() {
    let (host, repo, _model) =
        start(&[shell("(ls $PRIVATE 2>/dev/null || echo nothing) > src/seen"), Say("Done.")]);
    let private = host.path("private").display().to_string();
    host.write("private/file", "");
    let bundle = export(&host, &record(&host, &repo, &["--env", &format!("PRIVATE={private}")]));
    let other = Host::in_this_network();
    let replay = || finish(other.command(&["replay", &bundle]).current_dir(repo.path()));
    replay().exits(0).says("Same");

    let path = format!("{bundle}/recording.jsonl");
    let recording = fs::read_to_string(&path).unwrap();
    let (first, rest) = recording.split_once('\n').unwrap();
    let with = |keys: Value| {
        let mut started: Value = serde_json::from_str(first).unwrap();
        started.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        fs::write(&path, format!("{started}\n{rest}")).unwrap();
        replay()
    };
    let claims = json!({ "read_only": [private], "image": "absent", "setup": "exit 1", "fetch_allow": ["/"] });
    with(claims).exits(0).says("--read-only, which is not taken from a bundle");
    repo.commit(&[(
        ".jern/baseline.json",
        &BASELINE.replace("}}", r#"}, "environment": {"setup": "test -z $PRIVATE"}}"#),
    )]);
    let flags = ["replay", &bundle, "--repo", repo.arg(), "--json"];
    with(json!({ "lock": "none" })).exits(0);
    assert_eq!(other.runnerd(&flags).exits(0).json()["receipt"]["lock"], "files");
    // The replay of that replay is this host's own, and still gives setup nothing of the bundle.
    other.runnerd(&["replay", "last"]).exits(0);
    with(json!({ "schema": 2 })).exits(2).says("upgrade runnerd");
    // The last reply is missing, so the agent's last call fails.
    fs::write(&path, &recording[..recording.len() - 20]).unwrap();
    replay().says("step 2 is the first that differs");
    fs::write(&path, "text\n").unwrap();
    replay().exits(2).says("line 1 of the recording");
    fs::write(&path, &recording).unwrap();
    let receipt = fs::read_to_string(format!("{bundle}/receipt.json")).unwrap();
    fs::write(format!("{bundle}/receipt.json"), receipt.replace('\n', "\r\n")).unwrap();
    replay().exits(2).says("core.autocrlf");
    fs::write(format!("{bundle}/receipt.json"), receipt).unwrap();
    other.runnerd(&["replay", "no/such"]).exits(2).says("there is no folder no/such");
    let stranger = other.project(BASELINE);
    stranger.sh("git commit -q --amend -m Other");
    other.runnerd(&["replay", &bundle, "--repo", stranger.arg()]).exits(2);
    other.runnerd(&["replay", &bundle, "--repo", stranger.arg(), "--ref", "HEAD"]).exits(0);
}

#[test]
fn a_transcript_is_followed_live_and_the_api_records_on_request() {
    let (host, repo, _model) =
        start(&[shell("until [ -e $SHARE/go ]; do sleep 0.05; done; touch src/new"), Say("Went.")]);
    host.configure(&format!("api.repos = [{:?}]", repo.arg()));
    let (_daemon, api) = (host.serve(), host.api());
    let id = api
        .submit(&json!({ "repo": repo.arg(), "task": "Wait", "agent": "builtin", "record": true }));
    let mut follower = Running::start(&mut host.command(&["transcript", &id, "--follow"]));
    follower.wait_until_it_says("1  Call      shell");
    host.write("share/go", "");
    follower.wait().exits(0).says("2  Reply     Went.");
    api.receipt(&id, "published");
    let transcript = api.get(&format!("/v1/attempts/{id}/transcript")).json(200);
    assert_eq!(transcript["partial"], false);
    assert_eq!(transcript["entries"].as_array().unwrap().last().unwrap()["text"], "Went.");
}

#[test]
fn a_recording_grows_with_the_conversation_and_has_a_limit() {
    let bytes = |steps: usize, more: &str| {
        let mut script = vec![shell("seq 300 | tee src/numbers"); steps];
        script.push(Say("Done."));
        let (host, repo, _model) = start(&script);
        host.configure(more);
        run_agent(&host, &repo, "builtin", "Count", &["--record"]).json()
    };
    let [one, short, long] =
        [1, 21, 41].map(|steps| bytes(steps, "")["recording"]["bytes"].as_f64().unwrap());
    assert!((1.9..2.1).contains(&((long - one) / (short - one))), "{one} {short} {long}");
    let stopped = bytes(41, "limits.recording = '40KiB'");
    assert_eq!([&stopped["outcome"], &stopped["publication"]], [&json!("failed"), &Value::Null]);
    assert_has(&stopped["error"], "limits.recording");
}

#[test]
fn geminis_routes_are_metered_and_screened() {
    let host = Host::new();
    let (model, repo) =
        (Model::start(&host, &["gemini"], &[Say("Hello.")]), host.project(BASELINE));
    host.configure("gateway.gemini.models = ['small']");
    let script = r#"
        ask() { curl -so /dev/null -w '%{http_code} ' "$GOOGLE_GEMINI_BASE_URL/v1beta/$1" -H "x-goog-api-key: $GEMINI_API_KEY" --json "$2"; }
        ask models/small:generateContent '{"contents": [], "tools": [{"google_search": {}}, {"functionDeclarations": []}]}'
        ask 'models/small:streamGenerateContent?alt=sse&key=other' '{"contents": []}'
        ask models/small:generateContent '{"tools": [{"urlContext": {}}]}'
        ask models/small:generateContent '{"contents": [{"parts": [{"file_data": {"file_uri": "https://example.com"}}]}]}'
        ask models/small:generateContent '{"cachedContent": "c"}'
        ask models/large:generateContent '{"model": "small"}'
        ask models/small:streamGenerateContent '{}'
        ask models/small:batchGenerateContent '{}'
        ask files '{}'"#;
    let ran = host.run(&repo, &[], script);
    model
        .assert_billed_as_on(&ran.says("200 200 403 403 403 403 400 404 404").receipt("no_change"));
    assert_eq!(
        model.requests(),
        [
            json!({ "contents": [], "tools": [{ "functionDeclarations": [] }] }),
            json!({ "contents": [] })
        ]
    );
}
