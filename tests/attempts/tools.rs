//! The run-scoped tools.

use harness::{Host, tool};
use sealed::respond;

use crate::{DOCS, OPEN, SRC_ONLY, denied, files, id, rows, services};

#[test]
fn check_lets_an_agent_mend_a_violation_and_publishes_nothing_itself() {
    let host = Host::new();
    let repo = host.project(r#"{"policy": {"edits_within": ["src/"], "max_files_edited": 5}}"#);
    let script = "echo a >src/a; touch stray; attempt check || echo status $?; rm stray; attempt check; rm src/a";
    let ran = host.run(&repo, &[], script);
    ran.says("refused: 2 of at most 5 files")
        .says("stray")
        .says("status 3")
        .says("pass: 1 of at most 5 files, 1 line");
    assert_eq!(rows(&ran.receipt("no_change")["tools"], &["tool", "calls"]), ["check_change 2"]);
    assert_eq!(repo.new_branches(), [""; 0]);
}

#[test]
fn check_sees_a_frozen_tree_and_follows_no_link() {
    let host = Host::new();
    // The file is always under one of two names, so a frozen tree has exactly one.
    let script = "touch src/a; python3 -c 'import os
for _ in range(10**7): os.rename(\"src/a\", \"src/z\"); os.rename(\"src/z\", \"src/a\")' &
        for turn in $(seq 10); do attempt check | grep -q ': 1 file'; done; kill $!; wait; rm -f src/a src/z
        ln -s / src/out; attempt check | grep -c . | grep -qx 2; rm src/out";
    host.run(&host.project(SRC_ONLY), &[], script).receipt("no_change");
}

#[test]
fn a_question_ends_the_attempt_and_what_exists_goes_to_the_gate() {
    let host = Host::new();
    let script = "echo a >before; attempt ask 'Tabs or spaces?' || true; echo b >after";
    let receipt = host
        .run(&host.project(r#"{"policy": {"allow": ["mcp__jern__ask_human"]}}"#), &[], script)
        .receipt("published");
    assert_eq!(
        (&receipt["ended"], &receipt["question"]),
        (&"asked".into(), &"Tabs or spaces?".into())
    );
    assert_eq!(files(&receipt), ["added before 1"]);
    host.runnerd(&["receipt", id(&receipt)])
        .exits(0)
        .says("Stopped to ask")
        .says("Tabs or spaces?");

    let receipt = host.run(&host.project(OPEN), &[], script).says("baseline").receipt("published");
    assert_eq!(
        (&receipt["ended"], &host.events(&receipt, "tool_call")[0]["ok"]),
        (&"exit".into(), &false.into())
    );
}

#[test]
fn fetch_page_gives_bounded_text_from_allowed_hosts_only() {
    let host = Host::new();
    host.origin(DOCS, |request| match request.uri().path() {
        "/away" => {
            let mut response = respond(302, "text/plain", "");
            response
                .headers_mut()
                .insert("location", "https://other.example.test/".parse().unwrap());
            response
        }
        "/long" => respond(200, "text/plain", "x".repeat(50_000)),
        _ => {
            respond(200, "text/html", "<style>p {}</style><script>alert(1)</script><p>Read me</p>")
        }
    });
    let repo = host.project(r#"{"policy": {"allow": ["mcp__jern__fetch_page"]}, "environment": {"network_allow": ["docs.example.test"]}}"#);
    let script = r#"get() { attempt call fetch_page "{\"url\": \"https://docs.example.test/$1\"}"; }
        [ "$(get)" = 'Read me' ]; [ "$(get long | wc -c)" -le 30001 ]; ! get away"#;
    let receipt = host.run(&repo, &[], script).receipt("no_change");
    assert_eq!(
        rows(&receipt["network"]["allowed"], &["host", "fetches", "connections"]),
        ["docs.example.test 3 0"]
    );
    assert_eq!(denied(&receipt), ["other.example.test not_allowed 1"]);
}

#[test]
fn the_official_mcp_client_drives_both_transports_inside_an_attempt() {
    let host = services::host();
    let (python, repo) = (tool("python"), host.project(&services::declaring(r#"["redis:7"]"#)));
    let client =
        host.write("share/client.py", include_str!("../../broker/tests/broker/sdk_client.py"));
    let script = format!("{}/bin/python {client} attempt $RUNNERD_MCP_URL", python.display());
    let ran = host.run(&repo, &["--read-only", python.to_str().unwrap()], &script);
    assert_eq!(
        rows(&ran.receipt("no_change")["tools"], &["tool", "calls", "refused"]),
        ["list_issues 4 4", "start_service 4 0"]
    );
    let expected = "jern check_change,start_service; False redis:7 is ready";
    assert_eq!(
        ran.stderr
            .lines()
            .filter(|line| line.starts_with(expected) && line.contains("baseline"))
            .count(),
        4,
        "{ran}"
    );
}
