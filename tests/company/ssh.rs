//! Repositories behind a real sshd.

use std::os::unix::process::CommandExt;

use harness::{Host, clean, finish};

use crate::{OPEN, serve};

const UID: u32 = 4242;

#[test]
fn a_remote_is_fetched_and_pushed_with_the_callers_key_and_only_from_a_known_host() {
    let host = Host::new();
    let (repo, home) = (host.project(OPEN), host.path("home").display().to_string());
    let users = std::fs::read_to_string("/etc/passwd").unwrap()
        + &format!("tester:*:{UID}:{UID}::{home}:/bin/sh\n");
    sealed::cover("/etc/passwd", host.write("passwd", users).as_ref());
    host.write("home/.ssh/config", "Host forge\nHostName 127.0.0.1\nPort 2222\n");
    repo.sh(&format!(
        "git clone -q --bare . {home}/app.git; cd {home}
         for key in host_key .ssh/id_ed25519; do ssh-keygen -q -t ed25519 -N '' -f $key; done
         cp .ssh/id_ed25519.pub .ssh/authorized_keys; chown -R {UID}:{UID} ."
    ));
    let settings = format!(
        "ListenAddress 127.0.0.1:2222\nHostKey {home}/host_key\nPidFile none\nStrictModes no\n"
    );
    let mut sshd = clean("/usr/sbin/sshd");
    let _sshd = serve(
        sshd.args(["-De", "-f", &host.write("sshd_config", settings)]).uid(UID).gid(UID),
        "127.0.0.1:2222",
    );
    let run = |url: &str| {
        let mut command = host.command(&[
            "run",
            "--json",
            "--repo",
            url,
            "--",
            "sh",
            "-c",
            "ls ~/.ssh >new || echo none >new",
        ]);
        finish(command.envs(["SUDO_UID", "SUDO_GID"].map(|name| (name, UID.to_string()))))
    };
    run("tester@forge:app.git").says("Host key verification failed");

    let key = std::fs::read_to_string(host.path("home/host_key.pub")).unwrap();
    host.write("home/.ssh/known_hosts", format!("[127.0.0.1]:2222 {key}"));
    for url in ["tester@forge:app.git".into(), format!("ssh://tester@127.0.0.1:2222{home}/app.git")]
    {
        let receipt = run(&url).receipt("published");
        let branch = receipt["publication"]["branch"].as_str().unwrap();
        assert_eq!(repo.sh(&format!("git -C {home}/app.git show {branch}:new")), "none");
    }
    host.write("home/.ssh/authorized_keys", "");
    run("tester@forge:app.git").says("Permission denied");
}
