//! A host goes on with the state that the first release's own program wrote.

use std::fs;
use std::process::Command;
use std::time::Duration;

use harness::daemon::script;
use harness::{Host, Ran, Repo, Running, clean, finish, tool, wait_for};
use sealed::Layout;
use serde_json::json;

use crate::access::{call, listen_on_tcp};
use crate::{HELD, STARTED, release};

const BASELINE: &str = r#"{"policy": {"memory": "allow"}}"#;
const SETUP: [&str; 4] =
    ["--setup", "echo kept >~/made; chmod 600 ~/made", "--cache-key", "README.md"];

fn old(host: &Host, arguments: &[&str]) -> Command {
    let mut command = clean(tool("first-release").join("runnerd"));
    command.args(["--config", "config.toml"]).args(arguments).current_dir(host.path(""));
    command
}

fn old_run(host: &Host, repo: &Repo, flags: &[&str], script: &str) -> Ran {
    let run = [&["run", "--json", "--repo", repo.arg()], flags, &["--", "sh", "-ec", script]];
    finish(&mut old(host, &run.concat()))
}

fn sh(host: &Host, script: &str) -> String {
    finish(clean("sh").args(["-ec", script]).current_dir(host.path(""))).exits(0).stdout
}

#[test]
fn keys_tokens_evidence_caches_the_queue_and_sessions_go_on_after_a_kill() {
    let host = Host::new();
    listen_on_tcp(&host);
    host.write("provider.key", "dummy-provider-key");
    host.configure(
        "limits.attempts = 1
         api.repos = ['repos']
         gateway.openai.key_file = 'provider.key'
         [forges.'203.0.113.10']
         kind = 'gitea'
         read_token_command = ['sh', '-c', 'id -u >minted; cat provider.key']",
    );
    Layout::busybox().copy(&[], &format!("docker-archive:{}", host.path("box.tar").display()));
    let repo = host.project(BASELINE);
    // As under /root: only root can reach the keys, the configuration, the state and the repository.
    sh(&host, "chown -R 0:0 .; chmod 600 *.key *.pem config.toml; chmod 700 .");

    let remember = r#"echo '{"colour": "blue"}' >.jern/memory.json; echo new >new"#;
    let earlier = old_run(&host, &repo, &SETUP, remember).receipt("published");
    finish(&mut old(&host, &["image", "import", "box.tar"])).exits(0);
    let token = finish(&mut old(&host, &["token", "create", "plane", "--role", "admin"])).stdout;
    let key = finish(&mut old(&host, &["key"])).exits(0).stdout;
    let (mut daemon, api) = (Running::start(&mut old(&host, &["serve"])), host.api());
    daemon.wait_until_it_says("\"serving\"");
    let mut first = script(&repo, r#"echo "$RUNNERD_TASK" >>tasks"#);
    first["task"] = "One".into();
    let session = api.post("/v1/sessions", &first).json(202);
    api.receipt(session["attempt"].as_str().unwrap(), "published");
    let [running, queued] =
        [HELD, "echo queued >queued"].map(|text| api.submit(&script(&repo, text)));
    api.follow_until(&running, STARTED);

    daemon.signal("KILL");
    daemon.wait();
    release(&host);
    let _daemon = host.serve();
    assert_eq!(api.receipt(&running, "failed")["ended"], "interrupted");
    api.receipt(&queued, "published");
    let messages = format!("/v1/sessions/{}/messages", session["session"].as_str().unwrap());
    let second = api.receipt(&api.queue(&messages, &json!({ "text": "Two" })), "published");
    assert_eq!(repo.published(&second, "tasks"), "One\nTwo");
    assert_eq!(call(&host, Some(token.trim()), "GET", "/v1/attempts").status, 200);

    let check = "grep blue .jern/memory.json; grep kept ~/made; [ -n \"$OPENAI_API_KEY\" ]";
    assert_eq!(host.run(&repo, &SETUP, check).receipt("no_change")["setup"]["restored"], true);
    host.run(&repo, &["--image", "box"], "true").receipt("no_change");
    host.runnerd(&["run", "--repo", "https://203.0.113.10/acme/app", "--", "true"])
        .says("could not read");
    assert_eq!(fs::read_to_string(host.path("minted")).unwrap(), "0\n");
    assert_eq!(host.runnerd(&["key"]).exits(0).stdout, key);
    host.runnerd(&["export", earlier["attempt"].as_str().unwrap(), "./bundle"]).exits(0);
    host.runnerd(&["verify", "bundle", "--key", &host.write("public.pem", key)]).exits(0);
    host.runnerd(&["audit"]).exits(0);
    assert_eq!(host.runnerd(&["gc", "--max-size", "0", "--json"]).json()["cache_bytes_left"], 0);
    assert_eq!(
        sh(&host, "ls state/cache/snapshots/ state/cache/tmp/ | grep -c '^[0-9a-z-]\\+$' || true"),
        "0\n"
    );
}

/// The migration has three steps: the folder's owner, its mode, and `disks`.
#[test]
fn an_open_state_directory_is_closed_wherever_that_was_interrupted() {
    let host = Host::new();
    let repo = host.project(BASELINE);
    let earlier = old_run(&host, &repo, &[], "echo new >new").receipt("published");
    let start = "rm -rf state/disks; chown 4242:4242 state; chmod 755 state";
    let steps = [start, "chown 0:0 state", "chmod 700 state", "mkdir state/disks"];
    let goes_on = || {
        host.run(&repo, &[], "true").receipt("no_change");
        host.runnerd(&["diff", earlier["attempt"].as_str().unwrap()]).exits(0).says("+new");
        assert_eq!(
            sh(&host, "stat -c '%u %g %a' state; find state/* -maxdepth 0 ! -uid 0"),
            "0 0 700\n"
        );
    };
    for done in 1..=steps.len() {
        sh(&host, &steps[..done].join("; "));
        goes_on();
    }
    for delay in (0..40).step_by(4) {
        sh(&host, start);
        let daemon = Running::start(&mut host.command(&["serve"]));
        std::thread::sleep(Duration::from_millis(delay));
        daemon.signal("KILL");
        daemon.wait();
        drop(host.serve());
        goes_on();
    }
    wait_for("the loop devices", || (host.loop_devices() == 0).then_some(()));

    sh(&host, "chmod 755 state; mkdir state/photos");
    host.run(&repo, &[], "true").says("\\\"photos\\\", which is not runnerd's").receipt("rejected");
    assert_eq!(sh(&host, "stat -c %a state"), "755\n");
}

#[test]
fn a_state_directory_behind_a_closed_link_and_with_the_configuration_in_it_goes_on() {
    let host = Host::new();
    let repo = host.project(BASELINE);
    // New files get the folder's group.
    sh(&host, "mkdir -m 700 closed; install -d -m 2755 -g 4242 real; ln -s ../real closed/state");
    host.configure("state_dir = 'closed/state'");
    old_run(&host, &repo, &[], "echo new >new").receipt("published");
    host.write("real/token.sh", "echo token");
    let mut running = host.start(
        &repo,
        &[],
        "echo started; until [ -e $SHARE/go ]; do sleep 0.05; done; echo >new",
    );
    running.wait_until_it_says("started");
    let mounts = fs::read_to_string(format!("/proc/{}/mounts", running.pid())).unwrap();
    assert!(
        mounts.lines().any(|line| line.contains("real/token.sh ") && line.contains(" ro,")),
        "{mounts}"
    );
    release(&host);
    running.wait().receipt("published");

    sh(&host, "mv real/cache cache; ln -s ../cache real/cache");
    host.run(&repo, &[], "true").says("mount the link's target").receipt("rejected");
}
