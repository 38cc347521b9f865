//! Dead and silent servers. Each ends in a receipt that says what happened.

use std::io::Read;
use std::net::{SocketAddr, UdpSocket};

use harness::{Host, Running};

use crate::{BASELINE, GET};

/// Accepts, reads, and never answers.
fn silent(address: impl Into<SocketAddr>) -> SocketAddr {
    sealed::listen(address, |mut stream| drop(stream.read_to_end(&mut Vec::new())))
}

#[test]
fn a_silent_name_server_is_a_502_and_the_work_is_still_judged() {
    let host = Host::new();
    let server = UdpSocket::bind("127.0.0.1:0").unwrap();
    host.configure(&format!("egress.nameservers = ['{}']", server.local_addr().unwrap()));
    let receipt = host
        .run(&host.project(BASELINE), &[], &format!("touch new; ! {GET}"))
        .says("502")
        .receipt("published");
    assert_eq!(host.events(&receipt, "connection_ended")[0]["ending"], "lookup_failed");
}

#[test]
fn a_silent_origin_is_cut_at_the_timeout() {
    let host = Host::new();
    host.names.set("docs.example.test", [silent((sealed::address(1), 443)).ip()]);
    let receipt = host.run(&host.project(BASELINE), &["--timeout", "3s"], GET).receipt("no_change");
    assert_eq!(
        (&receipt["ended"], &receipt["network"]["allowed"][0]["bytes_down"]),
        (&"timeout".into(), &0.into())
    );
    assert_eq!(host.events(&receipt, "connection_ended").len(), 1);
}

#[test]
fn a_dead_provider_is_a_failed_call_and_a_silent_one_is_charged_an_estimate() {
    let host = Host::new();
    let repo = host.project(BASELINE);
    let call = r#"curl -fsS $OPENAI_BASE_URL/chat/completions -H "authorization: Bearer $OPENAI_API_KEY" -d '{"model": "m", "messages": []}'"#;
    host.configure("gateway.openai.base_url = 'http://127.0.0.1:9/v1'");
    let model = &host.run(&repo, &[], call).says("502").receipt("failed")["model"];
    assert_eq!((&model["failed_calls"], &model["input_tokens"]), (&1.into(), &0.into()));

    host.configure(&format!(
        "gateway.openai.base_url = 'http://{}/v1'",
        silent(([127, 0, 0, 1], 0))
    ));
    let receipt = host.run(&repo, &["--timeout", "3s"], call).receipt("no_change");
    assert_eq!(
        (&receipt["ended"], &receipt["model"]["estimated_calls"]),
        (&"timeout".into(), &1.into())
    );
}

#[test]
fn a_dead_forge_fails_the_attempt_and_a_silent_one_can_be_cancelled() {
    let host = Host::new();
    let run =
        || host.command(&["run", "--json", "--repo", "https://203.0.113.1/acme/app", "--", "true"]);
    harness::finish(&mut run()).says("203.0.113.1").receipt("failed");

    silent((sealed::address(1), 443));
    let running = Running::start(&mut run());
    let git = harness::wait_for("git to dial", || {
        harness::playing(running.pid(), "git-remote-https").pop()
    });
    running.signal("INT");
    assert_eq!(running.wait().receipt("failed")["ended"], "cancelled");
    harness::wait_for("git to end", || (!harness::is_alive(git)).then_some(()));
}

#[test]
fn a_forge_that_dies_before_the_push_leaves_the_verified_commit_on_the_receipt() {
    let host = Host::new();
    let gitea = sealed::gitea::Gitea::named(&host.path(""), sealed::address(10), &host.ca);
    host.configure(&gitea.forge_table());
    let script = "touch new; echo waiting; until [ -e $SHARE/dead ]; do sleep 0.02; done";
    let mut running = Running::start(&mut host.command(&[
        "run",
        "--json",
        "--repo",
        &gitea.repository_url(),
        "--",
        "sh",
        "-c",
        script,
    ]));
    running.wait_until_it_says("waiting");
    drop(gitea);
    host.write("share/dead", "");
    let receipt = running.wait().receipt("failed");
    assert!(receipt["publishing"]["commit"].is_string() && receipt["publication"].is_null());
    let id = receipt["attempt"].as_str().unwrap();
    host.runnerd(&["publish", id, "--json"]).says("could not be read").receipt("failed");
    host.runnerd(&["receipt", id]).exits(0).says("runnerd publish");
}
