//! Inside, it is an ordinary Linux.

use std::time::{Duration, Instant};

use harness::Host;

use crate::{OPEN, rows};

#[test]
fn the_environment_is_built_from_nothing_and_the_proxy_variables_suit_every_client() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let script = r#"env; [ "$(cat "$RUNNERD_TASK_FILE")" = "$RUNNERD_TASK" ]; [ -z "$(cat)" ]"#;
    let ran = harness::finish(
        host.attempt(&repo, &["--task", "Do $(it)", "--env", "A=b=c"], script).env("OUTSIDE", "1"),
    );
    ran.receipt("no_change");
    let get =
        |name: &str| ran.stderr.lines().find_map(|line| line.strip_prefix(&format!("{name}=")));
    assert_eq!(
        [get("RUNNERD_TASK"), get("A"), get("OUTSIDE")],
        [Some("Do $(it)"), Some("b=c"), None]
    );
    assert_eq!([get("PWD"), get("JERN_SANDBOX")], [Some("/repo"), Some("external")]);
    assert!(
        get("HTTPS_PROXY")
            .unwrap()
            .strip_prefix("http://127.0.0.1:")
            .unwrap()
            .parse::<u16>()
            .is_ok()
    );
    assert_eq!([get("HTTPS_PROXY"), get("NO_PROXY")], [get("https_proxy"), get("no_proxy")]);
    for direct in ["localhost", "127.0.0.1", "::1"] {
        assert!(get("NO_PROXY").unwrap().split(',').any(|entry| entry == direct), "{direct}");
    }
}

const CALL_OWN_SERVER: &str = r#"
    python3 -u -m http.server 8000 --bind "$BIND" >/dev/null 2>&1 &
    for try in $(seq 300); do curl -fso /dev/null http://127.0.0.1:8000/ && break; sleep 0.1; done
    for name in localhost 127.0.0.1 "$(hostname)" $MORE; do curl -gfsS "http://$name:8000/README.md"; done"#;

#[test]
fn a_test_reaches_its_own_server_by_every_name_with_no_egress_event() {
    let host = Host::new();
    let ran = host.run(
        &host.project(OPEN),
        &["--env", "BIND=::", "--env", "MORE=[::1]"],
        &format!("set -f; {CALL_OWN_SERVER}"),
    );
    assert_eq!(
        host.events(&ran.receipt("no_change"), "egress"),
        [(); 0].map(|()| serde_json::Value::Null)
    );
    assert_eq!(ran.stderr, "readme\n".repeat(4));
}

#[test]
fn localhost_works_without_ipv6() {
    let host = Host::new();
    host.configure(&format!("services.'redis:7'.prefix = {:?}", harness::tool("redis-7")));
    let repo = host.project(r#"{"policy": {"allow": ["mcp__jern__start_service"]}, "environment": {"services": ["redis:7"]}}"#);
    let script = format!(
        "echo waiting; while grep -q . /proc/net/if_inet6; do sleep 0.02; done
         attempt start-service redis:7; {CALL_OWN_SERVER}"
    );
    let mut running = host.start(&repo, &["--env", "BIND=0.0.0.0"], &script);
    running.wait_until_it_says("waiting");
    let init = crate::playing(running.pid(), "__init")[0].to_string();
    let switch_off = "echo 1 >/proc/sys/net/ipv6/conf/lo/disable_ipv6";
    harness::finish(
        harness::clean("nsenter").args(["--net", "--target", &init, "sh", "-c", switch_off]),
    )
    .exits(0);
    let ran = running.wait();
    assert_eq!(
        host.events(&ran.says(&"readme\n".repeat(3)).receipt("no_change"), "egress").len(),
        0
    );
}

#[test]
fn localhost_resolves_for_programs_that_ask_which_families_are_configured() {
    let host = Host::new();
    let script = "getent ahostsv4 localhost | grep 127.0.0.1; getent ahostsv6 localhost | grep ::1; getent ahosts ::1";
    host.run(&host.project(OPEN), &[], script).receipt("no_change");
}

#[test]
fn home_is_the_same_to_the_shell_the_passwd_file_and_java_and_is_writable() {
    let host = Host::new();
    let script = r#"
        echo "$HOME"; getent passwd "$(id -u)" | cut -d: -f6
        java -XshowSettings:properties -version 2>&1 | sed -n 's/ *user.home = //p'
        touch ~/file /tmp/file /var/tmp/file /dev/shm/file; [ "$(id -u)" != 0 ]"#;
    let ran = host.run(&host.project(OPEN), &[], script);
    ran.receipt("no_change");
    assert_eq!(ran.stderr, "/home/agent\n".repeat(3));
}

#[test]
fn process_pools_ptys_unix_sockets_and_a_compiler_work() {
    let host = Host::new();
    let script = r#"
python3 - <<'PYTHON'
import multiprocessing, os, pty, socket
with multiprocessing.Pool(2) as pool:
    assert pool.map(abs, [-1, -2]) == [1, 2]
ours, theirs = pty.openpty()
os.write(ours, b"typed\n")
assert open(os.ttyname(theirs)).readline() == "typed\n"
server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind("/tmp/socket"); server.listen(); client.connect("/tmp/socket"); client.send(b"x")
assert server.accept()[0].recv(1) == b"x"
assert "python" in os.readlink("/proc/self/exe")
PYTHON
echo 'int main(void) { return 0; }' | cc -x c -o /tmp/program -; /tmp/program
echo all work >/dev/stderr"#;
    host.run(&host.project(OPEN), &[], script).says("all work").receipt("no_change");
}

#[test]
fn a_background_child_that_holds_the_output_does_not_hold_the_attempt() {
    let host = Host::new();
    let start = Instant::now();
    let receipt = host.run(&host.project(OPEN), &[], "sleep 170 & echo done").receipt("no_change");
    assert_eq!(receipt["ended"], "exit");
    assert!(start.elapsed() < Duration::from_secs(60));
}

#[test]
fn orphans_are_reaped() {
    let host = Host::new();
    host.configure("limits.pids = 100");
    let script = "for turn in $(seq 500); do (/bin/true &); done; sleep 0.5; ! grep -l ') Z ' /proc/[0-9]*/stat";
    let receipt = host.run(&host.project(OPEN), &[], script).receipt("no_change");
    assert_eq!(rows(&receipt["notices"], &[]).len(), 0, "{receipt}");
}

#[test]
fn the_variables_of_a_login_are_set_and_lead_somewhere() {
    let host = Host::new();
    let script = r#"
        tput cols >/dev/null; tput setaf 1 >/dev/null; [ "$HOSTNAME" = "$(hostname)" ]
        touch "$TMPDIR/file" "$XDG_RUNTIME_DIR/file"; stat -c '%U %a' "$XDG_RUNTIME_DIR""#;
    let repo = host.project(OPEN);
    host.run(&repo, &[], script).says("agent 700").receipt("no_change");
    // With no shell in between to set it.
    let printed = host.runnerd(&["run", "--json", "--repo", repo.arg(), "--", "printenv", "PWD"]);
    assert_eq!(printed.stderr, "/repo\n");
}

#[test]
fn sync_succeeds_and_never_reaches_a_file_system() {
    let host = Host::new();
    // The kernel would refuse a descriptor that is not open.
    let script = "sync; sync -f . /usr /tmp; sync README.md; sync -d README.md
        python3 -c 'import ctypes; assert ctypes.CDLL(None).syncfs(-1) == 0'";
    host.run(&host.project(OPEN), &[], script).receipt("no_change");
}

#[test]
fn files_the_network_device_and_signals_look_as_they_do_on_any_machine() {
    let host = Host::new();
    let script = r#"
python3 - <<'PYTHON'
import os, socket, subprocess
open("new", "w").close()
assert len({os.stat(path).st_dev for path in [".", "README.md", "src", "new"]}) == 1
os.remove("new")
assert socket.if_nameindex() == [(1, "lo")] and os.listdir("/sys/class/net") == ["lo"]
device = subprocess.check_output(["ip", "address"], text=True)
assert "lo:1" not in device and "mtu " + open("/sys/class/net/lo/mtu").read().strip() in device
PYTHON
grep -x 'SigIgn:.0*' /proc/self/status"#;
    host.run(&host.project(OPEN), &[], script).receipt("no_change");
}
