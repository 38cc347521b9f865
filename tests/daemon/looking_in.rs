//! The output, the artifacts and a terminal of the daemon's attempts.

use std::os::unix::fs::PermissionsExt;

use harness::daemon::script;
use harness::{Host, Running, Terminal, binary, clean};
use serde_json::json;

use crate::{HELD, OPEN, STARTED, release};

#[test]
fn output_follows_an_attempt_from_the_queue_to_its_end() {
    let host = Host::new();
    host.configure("limits.attempts = 1");
    let (repo, daemon) = (host.project(OPEN), host.serve());
    let first = daemon.api.submit(&script(&repo, &format!("echo early; {HELD}; echo late")));
    let mut following = Running::start(&mut host.command(&["output", &first[..25], "--follow"]));
    following.wait_until_it_says("early");
    let second = daemon.api.submit(&script(&repo, r"printf 'queued\033[2J'"));
    let mut waiting = Running::start(&mut host.command(&["output", "last", "-f"]));
    assert_eq!(daemon.api.attempt("last")["attempt"], second);
    daemon.api.get("/v1/attempts/att_0").problem(404, "give more of the id");
    waiting.still_runs();
    release(&host);
    let whole = following.wait().exits(0).stdout;
    assert!(whole.starts_with("early\n") && whole.ends_with("late\n"), "{whole}");
    assert_eq!(host.runnerd(&["output", &first]).stdout, whole);
    assert_eq!(waiting.wait().exits(0).stdout, "queued\x1b[2J");
}

#[test]
fn artifacts_and_required_tests_go_through_the_api() {
    let host = Host::new();
    let (repo, daemon) =
        (host.project(r#"{"policy": {}, "test_command": "test -e new"}"#), host.serve());
    let mut body = script(&repo, r#"mkdir out; echo '<script>' >'out/a "b".html'; touch new"#);
    (body["artifacts"], body["require_tests"]) = (json!(["out/"]), json!(true));
    let id = daemon.api.submit(&body);
    assert_eq!(daemon.api.receipt(&id, "published")["tests"]["passed"], true);
    let url = format!("/v1/attempts/{id}/artifacts");
    assert_eq!(
        daemon.api.get(&url).json(200)["files"],
        json!([{ "path": "out/a \"b\".html", "bytes": 9 }])
    );
    let file = daemon.api.get(&format!("{url}/out/a%20%22b%22.html"));
    assert_eq!(
        (file.text().as_str(), file.header("content-disposition")),
        ("<script>\n", Some("attachment; filename=\"a__b_.html\""))
    );
    for path in ["absent", "..%2Fchange.patch"] {
        daemon.api.get(&format!("{url}/{path}")).problem(404, "artifact");
    }
    host.write("bundle.tar", daemon.api.get(&format!("/v1/attempts/{id}/evidence")).body);
    repo.sh("mkdir ../../bundle; tar -xf ../../bundle.tar -C ../../bundle");
    host.write("key.pem", daemon.api.get("/v1/keys").body);
    host.runnerd(&["verify", "bundle", "--key", "key.pem", "--require-tests"]).exits(0);
}

#[test]
fn only_an_admin_attaches_through_the_daemon() {
    let host = Host::new();
    host.configure(
        "api = { socket_group = '4242', users = { 4242 = 'admin', 4243 = 'dispatch' } }",
    );
    let (repo, daemon) = (host.project(OPEN), host.serve());
    let id = daemon.api.submit(&script(&repo, HELD));
    daemon.api.follow_until(&id, STARTED);
    std::fs::copy(binary(), host.path("runnerd")).unwrap();
    std::fs::set_permissions(host.path("runnerd"), PermissionsExt::from_mode(0o755)).unwrap();
    let attach = |uid: &str| {
        let mut command = clean("setpriv");
        command.args([
            "--reuid",
            uid,
            "--regid",
            "4242",
            "--clear-groups",
            "./runnerd",
            "--config",
            "config.toml",
        ]);
        Terminal::start(command.args(["attach", &id]).current_dir(host.path("")))
    };
    attach("4243").wait().exits(2).says("this takes admin");
    attach("4242").shows("/repo$ ").types("stty size >size; exit\n").wait().exits(0);
    release(&host);
    let receipt = daemon.api.receipt(&id, "published");
    assert_eq!(
        (repo.published(&receipt, "size"), &receipt["attached"]),
        ("24 200".into(), &json!(["user:4242"]))
    );
    attach("4242").wait().exits(2).says("is not running");
}
