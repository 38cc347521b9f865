use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use harness::{Host, Ran, Running, binary, finish, tool};
use serde_json::Value;

use crate::in_private_mounts;

/// Runs the doctor after a script has broken the host for it alone.
fn doctor_after(host: &Host, script: &str) -> Ran {
    let mut command = in_private_mounts(&format!("{script}\nexec $AS \"$@\" doctor --json"));
    finish(command.arg(binary()).args(["--config", "config.toml"]).current_dir(host.path("")))
}

fn with_status<'a>(report: &'a Value, status: &str) -> Vec<&'a Value> {
    report["checks"].as_array().unwrap().iter().filter(|check| check["status"] == status).collect()
}

fn names(report: &Value, status: &str) -> Vec<String> {
    let name = |check: &Value| check["name"].as_str().unwrap().to_owned();
    with_status(report, status).into_iter().map(name).collect()
}

/// Exactly these checks fail, in order, each with these words in its fix.
#[track_caller]
fn assert_fails(ran: Ran, expected: &[(&str, &str)]) -> Value {
    let ran = ran.exits(1);
    let report = ran.json();
    assert_eq!(report["ok"], false);
    let wanted: Vec<_> = expected.iter().map(|(name, _)| *name).collect();
    assert_eq!(names(&report, "failed"), wanted, "{ran}");
    for (check, (_, fix)) in with_status(&report, "failed").into_iter().zip(expected) {
        assert!(check["fix"].as_str().unwrap().contains(fix), "{check}");
    }
    report
}

fn write_with_mode(host: &Host, name: &str, content: &str, mode: u32) {
    fs::set_permissions(host.write(name, content), Permissions::from_mode(mode)).unwrap();
}

/// A host whose configuration names every kind of file, each in order.
fn furnished() -> Host {
    let host = Host::new();
    let (chain, key) = host.ca.issue_pem(&["runner.example.test"]);
    host.write("api.pem", chain);
    host.write("profile.json", r#"{"policy": {"edits_within": ["src/"]}}"#);
    write_with_mode(&host, "api.key", &key, 0o600);
    // It lies in a folder that sandboxes see.
    write_with_mode(&host, "share/model.key", "dummy-model-key\n", 0o600);
    write_with_mode(&host, "read.token", "dummy-read-token\n", 0o644);
    write_with_mode(&host, "hook.secret", &"c2VjcmV0".repeat(6), 0o600);
    write_with_mode(&host, "fleet.key", &format!("{}=\n", "A".repeat(43)), 0o600);
    write_with_mode(&host, "mint", "#!/bin/sh\ntouch minted\n", 0o755);
    host.configure(
        "profile = 'profile.json'
         api = { listen = '127.0.0.1:8443', tls_cert = 'api.pem', tls_key = 'api.key' }
         gateway.anthropic = { base_url = 'https://models.example.test', key_file = 'share/model.key' }
         webhook = { url = 'https://control.example.test/', secret_file = 'hook.secret' }
         fleet.servers = ['nats://nats.example.test:4222']
         [forges.'git.example.test']
         kind = 'gitea'
         read_token_file = 'read.token'
         write_token_command = ['./mint']",
    );
    host
}

#[test]
fn a_fit_host_passes_every_probe_and_keeps_nothing_of_them() {
    let host = furnished();
    host.configure(&format!("services.'redis:7'.prefix = {:?}", tool("redis-7")));
    let ran = doctor_after(&host, "mkdir tmp; export TMPDIR=$PWD/tmp").exits(0);
    let (report, passed) = (ran.json(), names(&ran.json(), "ok"));
    assert_eq!((&report["ok"], names(&report, "skipped").len()), (&true.into(), 0));
    assert_eq!(passed.iter().filter(|name| name.starts_with("probe ")).count(), 14, "{ran}");
    for name in ["profile", "gateway", "forge", "webhook", "API certificate", "service redis:7"] {
        assert!(passed.contains(&name.into()), "{name}: {ran}");
    }
    ran.says("every user may read").says("read.token; `chmod 600` it");

    for folder in ["tmp", "state/attempts", "state/doctor"] {
        assert_eq!(fs::read_dir(host.path(folder)).unwrap().count(), 0, "{folder}");
    }
    for path in ["minted", "state/cache", "state/keys"] {
        assert!(!host.path(path).exists(), "{path}");
    }
    assert_eq!(host.names.queries(), [""; 0]);
}

#[test]
fn each_thing_that_the_machine_lacks_is_named_with_its_fix() {
    let host = Host::new();
    host.write("zero", "0\n");
    write_with_mode(&host, "bin/git", "#!/bin/sh\necho git version 2.30.2\n", 0o755);
    let ran = doctor_after(
        &host,
        "mount --bind zero /proc/sys/user/max_user_namespaces
         mount --bind zero /sbin/mkfs.ext4
         mount -t tmpfs none /sys/fs/cgroup -o ro
         mount -t tmpfs none /dev; mknod /dev/null c 1 3
         PATH=$PWD/bin:$PATH",
    );
    let report = assert_fails(
        ran,
        &[
            ("user namespaces", "sysctl"),
            ("git", "git 2.32"),
            ("mkfs.ext4", "e2fsprogs"),
            ("loop devices", "modprobe loop"),
            ("cgroups", "/sys/fs/cgroup"),
        ],
    );
    assert_eq!(names(&report, "skipped"), ["probes"]);
}

#[test]
fn without_root_it_asks_for_sudo() {
    // The checkout may lie in a folder that is closed to other users.
    let script = "touch runnerd; mount --bind \"$1\" runnerd; set -- ./runnerd \"$2\" \"$3\"
                  AS='setpriv --reuid=65534 --regid=65534 --clear-groups'";
    let ran = doctor_after(&Host::new(), script);
    assert_fails(ran, &[("root", "sudo"), ("state directory", "as root")]);
}

#[test]
fn each_bad_file_of_the_configuration_is_named_with_its_fix() {
    let host = furnished();
    host.write("profile.json", r#"{"policy": {"edit_within": ["src/"]}}"#);
    host.write("api.key", host.ca.issue_pem(&["runner.example.test"]).1);
    host.write("hook.secret", "short");
    host.write("fleet.key", "short");
    fs::remove_file(host.path("share/model.key")).unwrap();
    write_with_mode(&host, "mint", "#!/bin/sh\n", 0o644);
    host.configure("sandbox.read_only = ['absent']\nlimits.min_free_disk = '1000PB'");
    assert_fails(
        doctor_after(&host, ""),
        &[
            ("profile", "profile.json"),
            ("read-only path", "sandbox.read_only"),
            ("secret file", "create it"),
            ("gateway", "key_file"),
            ("forge", "git.example.test"),
            ("webhook", "openssl rand"),
            ("API certificate", "api.tls_key"),
            ("fleet key", "another host"),
            ("disk space", "runnerd gc"),
        ],
    );
}

#[test]
fn a_configuration_that_does_not_parse_is_one_failure_among_the_checks() {
    let host = Host::new();
    host.write("config.toml", "[limits]\nmemroy = '1GiB'\n");
    let ran = host.runnerd(&["doctor"]).exits(1);
    ran.says("ok      kernel").says("failed  configuration").says("memroy").says("Fix: correct");
}

#[test]
fn a_state_directory_that_cannot_hold_a_workspace_fails_before_any_probe() {
    let host = Host::new();
    host.configure("limits.min_free_disk = 0");
    let ran = doctor_after(&host, "mkdir state; mount -t ramfs none state");
    let report = assert_fails(ran, &[("state directory", "ext4")]);
    assert_eq!(names(&report, "skipped"), ["probes"]);
}

#[test]
fn probes_and_services_fail_where_the_configuration_breaks_them() {
    let host = Host::new();
    host.configure(
        "sandbox = { read_only = ['config.toml'], env.https_proxy = 'http://127.0.0.1:1' }
         services.'postgres:16'.prefix = 'share'",
    );
    let ran = doctor_after(&host, "");
    ran.says("it sees the host's");
    assert_fails(
        ran,
        &[
            ("probe files", "sandbox.read_only"),
            ("probe network", "sandbox.env"),
            ("service postgres:16", "[services.\"postgres:16\"]"),
        ],
    );
}

#[test]
fn an_interrupted_doctor_fails_and_leaves_nothing() {
    let host = Host::new();
    let mut doctor = Running::start(&mut host.command(&["doctor"]));
    doctor.wait_until_it_says("probe attempt");
    doctor.signal("INT");
    doctor.wait().exits(1).says("interrupted");
    assert_eq!(fs::read_dir(host.path("state/doctor")).unwrap().count(), 0);
}

#[test]
fn an_old_kernel_that_has_the_features_is_probed_and_passes() {
    let script = "echo 5.14.0-427.el9 >release; mount --bind release /proc/sys/kernel/osrelease";
    let report = doctor_after(&Host::new(), script).exits(0).json();
    assert!(names(&report, "note").contains(&"kernel".into()));
    assert!(names(&report, "ok").contains(&"probe lock".into()));
}
