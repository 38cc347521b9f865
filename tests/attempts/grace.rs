//! SIGTERM, `limits.grace`, and then the kill.

use std::time::{Duration, Instant};

use harness::Host;

use crate::OPEN;

/// The shell dies of SIGTERM at once. Its child needs a second to finish the file.
const SAVES: &str = r#"
    sh -c 'trap "sleep 1; echo whole >>new; echo saved; exit" TERM
           echo half >new; echo waiting; while :; do sleep 0.05; done' &
    wait"#;
const IGNORES: &str = "trap '' TERM; echo half >new; echo waiting; sleep 170";
/// Longer than any of these tests may take.
const LONG: &str = "limits.grace = '170s'";

fn is_prompt(start: Instant) -> bool {
    start.elapsed() < Duration::from_secs(100)
}

#[test]
fn at_a_timeout_a_handler_finishes_its_file_and_nothing_waits_longer() {
    let host = Host::new();
    let (repo, start) = (host.configure(LONG).project(OPEN), Instant::now());
    let receipt = host.run(&repo, &["--timeout", "2s"], SAVES).receipt("published");
    assert_eq!(receipt["ended"], "timeout");
    assert_eq!(repo.published(&receipt, "new"), "half\nwhole");
    assert!(is_prompt(start));
}

#[test]
fn a_cancel_lets_the_handler_of_the_agent_or_of_setup_finish() {
    let host = Host::new();
    let (repo, start) = (host.configure(LONG).project(OPEN), Instant::now());
    for (flags, script) in [(&[][..], SAVES), (&["--setup", SAVES], "true")] {
        let mut running = host.start(&repo, flags, script);
        running.wait_until_it_says("waiting");
        running.signal("TERM");
        assert_eq!(running.wait().says("saved\n").receipt("failed")["ended"], "cancelled");
    }
    assert!(is_prompt(start));
}

#[test]
fn setup_that_ends_well_on_sigterm_has_still_run_out_of_time() {
    let host = Host::new();
    let setup = "trap 'echo saved; exit 0' TERM; sleep 170 & wait";
    let ran = host.run(&host.project(OPEN), &["--timeout", "2s", "--setup", setup], "true");
    assert!(ran.says("setup ran out of time").stderr.contains("saved\n"), "{ran}");
    ran.receipt("failed");
}

#[test]
fn a_process_that_ignores_sigterm_is_killed_after_the_grace() {
    let host = Host::new();
    let (repo, start) = (host.configure("limits.grace = '2s'").project(OPEN), Instant::now());
    let receipt = host.run(&repo, &["--timeout", "2s"], IGNORES).receipt("published");
    assert_eq!(receipt["ended"], "timeout");
    assert!(start.elapsed() > Duration::from_secs(4) && is_prompt(start));
}

#[test]
fn with_no_grace_the_kill_comes_at_once() {
    let host = Host::new();
    let repo = host.configure("limits.grace = '0s'").project(OPEN);
    let receipt = host.run(&repo, &["--timeout", "2s"], SAVES).receipt("published");
    assert_eq!(repo.published(&receipt, "new"), "half");
    host.configure("limits.grace = 'soon'").runnerd(&["image", "list"]).exits(2).says("like 90s");
}

#[test]
fn at_a_token_cap_the_handler_runs_too() {
    let host = Host::new();
    let usage = r#"{"type": "message", "usage": {"input_tokens": 500, "output_tokens": 500}}"#;
    let _provider =
        host.origin("api.example.test", move |_| sealed::respond(200, "application/json", usage));
    host.write("key", "sk-test-0123456789abcdef");
    host.configure(
        "gateway.anthropic = { base_url = 'https://api.example.test', key_file = 'key' }",
    );
    let script = format!(
        r#"(until [ -e new ]; do sleep 0.05; done
           for turn in 1 2; do curl -s -H "x-api-key: $ANTHROPIC_API_KEY" $ANTHROPIC_BASE_URL/v1/messages \
               --json '{{"model": "m", "max_tokens": 10, "messages": []}}'; done) &
        {SAVES}"#
    );
    let repo = host.project(OPEN);
    let flags = ["--token-cap", "900", "--timeout", "60s"];
    let receipt = host.run(&repo, &flags, &script).receipt("published");
    assert_eq!(receipt["ended"], "token_cap");
    assert_eq!(repo.published(&receipt, "new"), "half\nwhole");
}
