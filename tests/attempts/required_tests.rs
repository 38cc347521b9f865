//! The runner's own run of the tests.

use harness::Host;
use sealed::respond;
use serde_json::{Value, json};

use crate::lfs::with_lfs;
use crate::{DOCS, OPEN, rows, services, verify, violations};

fn baseline(command: &str, mut environment: Value) -> String {
    environment["require_tests"] = json!(true);
    json!({ "policy": { "allow": ["mcp__jern__start_service"] }, "environment": environment, "test_command": command }).to_string()
}

#[test]
fn only_a_change_whose_tests_pass_is_published_and_verify_can_demand_that() {
    let host = Host::new();
    let repo = host.project(&baseline("echo testing; grep -q whole src/main.txt", json!({})));
    let passed =
        host.run(&repo, &[], "echo whole >src/main.txt").says("testing").receipt("published");
    let statement =
        &verify(&host, &passed, &["--require-tests", "--json"]).exits(0).json()["statement"];
    let (command, tree) =
        ("echo testing; grep -q whole src/main.txt", &passed["publishing"]["tree"]);
    assert_eq!(
        statement["predicate"]["tests"],
        json!({ "command": command, "passed": true, "exit_code": 0, "tree": tree })
    );

    // A file that was half written at the timeout.
    let failed = host
        .run(&repo, &["--timeout", "2s"], "printf who >src/main.txt; sleep 100")
        .receipt("refused");
    assert_eq!(
        (violations(&failed), repo.new_branches().len()),
        (vec!["tests null baseline".into()], 1)
    );
    verify(&host, &failed, &["--require-tests"]).exits(1).says("did not pass");
    host.runnerd(&["list"]).says("refused (timeout)");
    for (script, outcome) in
        [("true", "no_change"), ("touch new; exit 1", "failed"), ("ln -s /etc new", "refused")]
    {
        assert_eq!(host.run(&repo, &[], script).receipt(outcome)["tests"], json!(null));
    }
}

#[test]
fn the_flag_needs_a_test_command_and_without_it_verify_finds_no_proof() {
    let host = Host::new();
    let repo = host.project(r#"{"policy": {}, "test_command": "sleep 100"}"#);
    let untested = host.run(&repo, &[], "touch new").receipt("published");
    verify(&host, &untested, &["--require-tests"]).exits(1).says("did not run the tests");
    host.run(&repo, &["--require-tests", "--timeout", "2s"], "touch new")
        .says("ran out of time")
        .receipt("refused");
    host.run(&host.project(OPEN), &["--require-tests"], "true")
        .says("no test_command")
        .receipt("rejected");
}

#[test]
fn the_tests_see_setups_result_and_the_change_and_nothing_else_of_the_agents() {
    let host = Host::new();
    host.write("model.key", "a-key-for-the-model");
    host.configure("gateway.anthropic.key_file = 'model.key'");
    let _docs = host.origin(DOCS, |_| respond(200, "text/plain", "page"));
    let get = format!("curl -fsS --cacert $CA https://{DOCS}/");
    let tests = format!(
        r#"set -ex; test "$(cat src/new deps/lib ~/tool) $FROM_SETUP" = "$(printf 'new\nreal\nreal yes')"; test ! -e docs
        test -z "$(find . ~ /tmp /var/tmp /dev/shm $RUNNERD_ARTIFACTS -name 'left*')$ANTHROPIC_API_KEY$ANTHROPIC_BASE_URL"
        for port in 8123 $(cat src/gateway); do if curl -s 127.0.0.1:$port; then exit 1; fi; done
        if attempt ask Why; then exit 1; fi; {get}; touch src/by-tests; echo ok >$RUNNERD_ARTIFACTS/report"#
    );
    let setup = "mkdir deps; echo real | tee deps/lib >~/tool; echo FROM_SETUP=yes >>$RUNNERD_ENV";
    let repo = host.project(&baseline(
        &tests,
        json!({ "setup": setup, "network_allow": [DOCS], "artifacts": ["*.xml"] }),
    ));
    repo.commit(&[(".gitignore", "deps/\n*.log\n")]);
    let script = format!(
        "echo new >src/new; rm -r docs; echo fake | tee deps/lib >~/tool; echo ${{ANTHROPIC_BASE_URL##*:}} >src/gateway; {get}
        touch left.log left.xml .git/left ~/left /tmp/left /var/tmp/left /dev/shm/left $RUNNERD_ARTIFACTS/left
        python3 -m http.server 8123 & sleep 0.2"
    );
    let receipt = host.run(&repo, &[], &script).receipt("published");
    assert_eq!(
        rows(&receipt["change"]["files"], &["path"]),
        ["docs/guide.md", "src/gateway", "src/new"]
    );
    assert_eq!(
        rows(&receipt["artifacts"]["files"], &["path"]),
        ["left", "left.xml", "test_command/report"]
    );
    assert_eq!(
        rows(&host.events(&receipt, "egress").into(), &["phase", "connection"]),
        ["agent 1", "tests 2"]
    );
}

#[test]
fn the_tests_get_every_declared_service_anew() {
    let host = services::host();
    let tests =
        r#"test "$(redis-cli --no-auth-warning -u $REDIS_URL dbsize)" = 0 && psql -c 'select 1'"#;
    let repo = host.project(&baseline(tests, json!({ "services": ["redis:7", "postgres:16"] })));
    let script = "attempt start-service redis:7; redis-cli --no-auth-warning -u $REDIS_URL set planted 1; test $(redis-cli --no-auth-warning -u $REDIS_URL dbsize) = 1; touch new";
    let receipt = host.run(&repo, &[], script).receipt("published");
    assert_eq!(host.events(&receipt, "service_started").len(), 3);
}

#[test]
fn the_tests_see_files_as_a_checkout_of_the_commit_would() {
    let host = Host::new();
    let tests = r#"test "$(cat new.bin)" = large && test "$(cat a.bat)" = "$(printf 'x\r')" && test -x run"#;
    let repo = with_lfs(&host, &baseline(tests, json!({})));
    let script = "echo large >new.bin; echo '*.bat eol=crlf' >>.gitattributes; echo x >a.bat; touch run; chmod +x run";
    host.run(&repo, &[], script).receipt("published");
}
