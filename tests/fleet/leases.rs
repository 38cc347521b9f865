//! Hosts that die or are cut off, at chosen moments.

use harness::daemon::script;
use harness::wait_for;
use sealed::gitea::Gitea;
use serde_json::{Value, json};

use crate::{Fleet, HELD, Member, OPEN, STARTED};

const LEASE: &str = "4s";

#[test]
fn a_host_that_is_cut_off_stops_its_attempt_and_never_publishes_it() {
    let fleet = Fleet::start(1, LEASE);
    let (mut old, repo) = (fleet.member(1, ""), fleet.project());
    let id = old.api.submit(&script(&repo, HELD));
    old.api.follow_until(&id, STARTED);
    let new = fleet.member(2, "");
    new.release();
    old.subnet.disconnect();

    let receipt = new.api.receipt(&id, "published");
    assert_eq!(
        json!([receipt["try_number"], receipt["notices"]]),
        json!([2, ["Try 1 was lost with host host1."]])
    );
    assert_eq!(repo.published(&receipt, "new"), "host2");
    old.wait_until_it_logs("gave the attempt up");
    assert_eq!(new.api.get("/v1/fleet").json(200)["hosts"][0]["state"], "silent");
    let resumed =
        new.api.call("GET", &format!("/v1/attempts/{id}/events"), &["Last-Event-ID: 3"], "");
    assert_eq!(resumed.events()[0].0, "2-1");

    // With the branch merged and gone, git itself would no longer refuse a second push.
    repo.sh(&format!("git branch -D runnerd/{id}"));
    old.release();
    old.subnet.reconnect();
    assert_eq!(old.api.receipt(&id, "published"), receipt);
    old.verify(&id);
    assert_eq!(old.host.path("state/lost").read_dir().unwrap().count(), 1);
    assert_eq!(repo.new_branches(), [""; 0]);
}

#[test]
fn an_attempt_that_keeps_losing_its_host_fails_after_max_tries() {
    let fleet = Fleet::start(1, LEASE);
    let (mut member, repo) = (fleet.member(1, "fleet.max_tries = 2"), fleet.project());
    let id = member.api.submit(&script(&repo, HELD));
    for tries in 1..=2 {
        wait_for("the next try", || (member.api.attempt(&id)["tries"] == tries).then_some(()));
        member.api.follow_until(&id, STARTED);
        member.kill();
        member.serve();
    }
    let receipt = member.api.receipt(&id, "failed");
    assert!(receipt["error"].as_str().unwrap().contains("lost its host 2 times"), "{receipt:#}");
    member.verify(&id);
}

/// A host that runs the script `mint` when it needs the write token, which is after the intent.
fn on_forge(fleet: &Fleet, gitea: &Gitea, number: u8, mint: &str) -> Member {
    let (read, write) = (
        fleet.hub.write("read.token", &gitea.read_token),
        fleet.hub.write("write.token", &gitea.write_token),
    );
    let config = format!(
        "api.repos = ['{}/acme/']
         commit.sign = true
         [forges.'203.0.113.10']
         kind = 'gitea'
         read_token_file = {read:?}
         write_token_command = ['sh', '-c', '{mint} cat {write}']",
        gitea.url
    );
    fleet.member(number, &config)
}

#[test]
fn once_the_intent_is_taken_another_host_pushes_that_commit_and_the_old_one_does_not() {
    let fleet = Fleet::start(1, LEASE);
    let gitea =
        Gitea::start(&fleet.hub.path("gitea"), (sealed::address(10), 443), Some(&fleet.hub.ca));
    gitea.push("main", &[(".jern/baseline.json", OPEN), (".gitattributes", "new filter=lfs\n")]);
    let stall = "test -e stalled || { touch stalled; sleep 20; };";
    let mut old = on_forge(&fleet, &gitea, 1, stall);
    old.release();
    let id =
        old.api.submit(&json!({ "repo": gitea.repository_url(), "command": ["sh", "-ec", HELD] }));
    wait_for("the intent", || old.host.path("stalled").exists().then_some(()));
    old.kill();

    // Its own agent would wait for ever, so the change can only be the first host's.
    let new = on_forge(&fleet, &gitea, 2, "");
    let receipt = new.api.receipt(&id, "published");
    assert!(
        receipt["try_number"] == 1
            && receipt["notices"].to_string().contains("Host host2 took over"),
        "{receipt:#}"
    );
    let file = |form: &str| gitea.api("GET", &format!("/{form}/new?ref=runnerd/{id}"), "");
    assert!(file("raw").starts_with("version https://git-lfs"));
    assert_eq!(file("media"), "host1");
    assert_eq!(
        gitea.api("GET", "/pulls", "").parse::<Value>().unwrap().as_array().unwrap().len(),
        1
    );
    new.verify(&id);
    let key = new.runnerd(&["key", "--ssh"]).stdout;
    let signers =
        format!("gpg.ssh.allowedSignersFile={}", new.host.write("signers", format!("* {key}")));
    let intent = &old.host.events(&receipt, "publishing")[0]["commit"];
    gitea.git(&["fetch", "-q", &gitea.repository_url(), &format!("runnerd/{id}")]);
    assert_eq!(*intent, gitea.git(&["rev-parse", "FETCH_HEAD"]));
    gitea.git(&["-c", &signers, "verify-commit", "FETCH_HEAD"]);

    gitea.api("DELETE", &format!("/branches/runnerd/{id}"), "");
    old.serve();
    old.runnerd(&["gc"]).exits(0);
    assert_eq!(old.api.receipt(&id, "published"), receipt);
    assert!(!gitea.git(&["ls-remote", &gitea.repository_url(), "refs/heads/*"]).contains(&id));
}

#[test]
fn a_failed_push_can_be_tried_again_from_any_host() {
    let fleet = Fleet::start(1, "10s");
    let (first, repo) = (fleet.member(1, ""), fleet.project());
    let mut body = script(&repo, "echo once >new");
    body["branch"] = json!("work");
    repo.sh("touch .git/refs/heads/work.lock");
    let id = first.api.submit(&body);
    first.api.receipt(&id, "failed");
    repo.sh("rm .git/refs/heads/work.lock");
    let second = fleet.member(2, "");
    let receipt = second.runnerd(&["publish", &id, "--json"]).receipt("published");
    assert_eq!(
        (repo.published(&receipt, "new"), first.api.receipt(&id, "published")),
        ("once".into(), receipt)
    );
    first.verify(&id);
}
