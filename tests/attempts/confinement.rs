//! What an attempt cannot see or do.

use std::fs;
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use harness::{Host, clean, finish};

use crate::{OPEN, playing};

#[test]
fn a_probe_finds_inside_none_of_what_it_finds_outside() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name("host").unwrap()).unwrap();
    fs::create_dir(host.path("sockets")).unwrap();
    let _socket = UnixListener::bind(host.path("sockets/host")).unwrap();
    host.run(&repo, &[], "true").receipt("no_change");
    let paths = [
        host.path("state"),
        host.path("sockets"),
        repo.path().into(),
        "/root".into(),
        "/sys/kernel".into(),
    ];
    let probe = format!(
        "exec python3 {} {} host {}",
        host.write("share/probe.py", include_str!("probe.py")),
        listener.local_addr().unwrap().port(),
        paths.each_ref().map(|path| path.to_str().unwrap()).join(" ")
    );

    let outside = finish(clean("sh").args(["-c", &format!("exec 7</; {probe}")])).exits(0);
    let powers = [
        "see a process",
        "reach loopback",
        "reach an abstract socket",
        "make a user namespace",
        "mount\n",
        "become root",
        "hold a capability",
        "gain privileges",
        "write to /usr",
        "inherited",
    ];
    for power in powers
        .into_iter()
        .map(Into::into)
        .chain(paths.map(|path| format!("see {}", path.display())))
    {
        outside.says(&power);
    }

    let run = host.attempt(&repo, &[], &probe);
    let inside = finish(
        clean("sh")
            .args(["-c", "exec 7</; exec \"$0\" \"$@\""])
            .arg(run.get_program())
            .args(run.get_args()),
    );
    inside.receipt("no_change");
    assert_eq!(inside.stderr, "");
}

#[test]
fn the_state_directory_stays_hidden_inside_a_shown_folder() {
    let host = Host::new();
    let repo = host.project(OPEN);
    host.run(&repo, &[], "true").receipt("no_change");
    repo.sh("chmod -R a+rX ../../state/attempts; chmod 755 ../../state");
    let folder = host.path("").display().to_string();
    let script =
        format!("cd {folder}; test -f config.toml; [ -z \"$(ls -A state)\" ]; ! touch new");
    host.run(&repo, &["--read-only", &folder], &script).receipt("no_change");
    host.run(&repo, &["--read-only", "state/attempts"], "true")
        .says("state directory")
        .receipt("rejected");
}

#[test]
fn settings_kept_in_the_hosts_usr_are_hidden_unless_shown() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let read = |flags| {
        let run = host.attempt(&repo, flags, "cat /usr/local/etc/npmrc");
        let wrapper = "mount -t tmpfs none /usr/local/etc; echo planted >/usr/local/etc/npmrc; exec \"$0\" \"$@\"";
        finish(
            clean("unshare")
                .args(["--mount", "sh", "-ec", wrapper])
                .arg(run.get_program())
                .args(run.get_args()),
        )
    };
    read(&[]).says("No such file").receipt("failed");
    read(&["--read-only", "/usr/local/etc"]).says("planted").receipt("no_change");
}

fn status(pid: u32, key: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status
        .lines()
        .find_map(|line| line.strip_prefix(key))
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .into()
}

#[test]
fn attempts_at_once_share_no_file_process_port_or_uid() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let script = "for file in mark /tmp/mark ~/mark /dev/shm/mark; do [ ! -e $file ]; touch $file; done
        [ -z \"$(grep -l 'sl[e]ep' /proc/[0-9]*/comm)\" ]; [ \"$(ipcs -m | grep -c 0x)\" = 0 ]; ipcmk -M 1
        exec python3 -u -c 'import os, socket; s = socket.create_server((\"\", 8000)); s.set_inheritable(True); print(\"waiting\"); os.execvp(\"sleep\", [\"sleep\", \"170\"])'";
    let start = || {
        let mut running = host.start(&repo, &[], script);
        running.wait_until_it_says("waiting");
        running
    };
    let both = [start(), start()];
    let mut uids = Vec::new();
    for running in &both {
        let [init, broker] =
            ["__init", "__broker"].map(|role| *playing(running.pid(), role).first().unwrap());
        let agent = crate::descendants(init)[0];
        uids.extend([init, broker, agent].map(|pid| status(pid, "Uid:").parse::<u32>().unwrap()));
        for kind in ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"] {
            let namespace = |pid| fs::read_link(format!("/proc/{pid}/ns/{kind}")).unwrap();
            assert_ne!(namespace(agent), namespace(running.pid()), "{kind}");
        }
    }
    uids.sort_unstable();
    uids.dedup();
    assert!(uids.len() == 6 && uids[0] > 1 << 30, "{uids:?}");
    for running in both {
        running.signal("TERM");
        running.wait().receipt("failed");
    }
}

#[test]
fn the_broker_has_no_privilege_and_no_view_of_the_state() {
    let host = Host::new();
    let mut running = host.start(&host.project(OPEN), &[], "echo waiting; sleep 170");
    running.wait_until_it_says("waiting");
    let broker = playing(running.pid(), "__broker")[0];
    let facts = ["CapEff:", "CapBnd:", "NoNewPrivs:", "Seccomp:"].map(|key| status(broker, key));
    assert_eq!(facts, ["0000000000000000", "0000000000000000", "1", "2"]);
    let seen = finish(
        clean("find").arg(format!("/proc/{broker}/root/")).args(["-type", "f", "-printf", "%P\n"]),
    )
    .exits(0);
    let expected = ["etc/hosts", "etc/resolv.conf", "system-roots.pem", "extra-roots.pem"];
    assert!(
        seen.says("extra-roots.pem").stdout.lines().all(|file| expected.contains(&file)),
        "{seen}"
    );
    running.signal("TERM");
    running.wait().receipt("failed");
}
