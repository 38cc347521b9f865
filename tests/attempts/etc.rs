//! What an attempt finds in `/etc`.

use harness::{Host, Ran, Repo, clean, finish};

use crate::OPEN;

#[test]
fn debians_chromium_takes_a_screenshot() {
    let host = Host::new();
    let script = "cd /tmp; echo '<h1>Hello</h1>' >page.html
        chromium --headless --no-sandbox --screenshot page.html >log 2>&1 || { cat log; exit 1; }
        head -c 4 screenshot.png | grep -a PNG";
    host.run(&host.project(OPEN), &[], script).receipt("no_change");
}

/// Runs an attempt on a host whose `/etc` has been changed by `edit`, in a private overlay.
fn run_after(host: &Host, repo: &Repo, edit: &str, flags: &[&str], script: &str) -> Ran {
    let layers = tempfile::tempdir_in(host.path("")).unwrap();
    let wrapper = format!(
        "mkdir upper work; mount -t overlay -o lowerdir=/etc,upperdir=upper,workdir=work none /etc
         {edit}
         exec \"$0\" \"$@\""
    );
    let run = host.attempt(repo, flags, script);
    finish(
        clean("unshare")
            .args(["--mount", "--propagation", "private", "sh", "-ec", &wrapper])
            .arg(run.get_program())
            .args(run.get_args())
            .current_dir(&layers),
    )
}

#[test]
fn what_an_operator_edited_added_or_closed_is_hidden_unless_shown() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let list = "cd /etc; ls -d chromium.d/* debian_version; ! ls shadow ssl/private apt pip.conf";
    host.run(&repo, &[], list).says("default-flags").says("dev-shm").receipt("no_change");

    let edit = "cd /etc; chmod 600 chromium.d/dev-shm
        for file in chromium.d/default-flags chromium.d/added pip.conf npmrc new.conf; do
            echo '# planted' >>$file
        done";
    let script =
        "cd /etc; ! grep -rs planted . || exit; ls chromium.d/README; [ ! -e chromium.d/dev-shm ]";
    run_after(&host, &repo, edit, &[], script).receipt("no_change");
    let flags = ["--read-only", "/etc/chromium.d", "--read-only", "/etc/new.conf"];
    let ran = run_after(&host, &repo, edit, &flags, "cd /etc; grep -rls planted . | sort; whoami");
    assert_eq!(ran.stderr, "./chromium.d/added\n./chromium.d/default-flags\n./new.conf\nagent\n");
}

#[test]
fn a_new_certificate_reaches_the_next_attempt() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let script = "cat /etc/ssl/certs/new.pem";
    host.run(&repo, &[], script).says("No such file").receipt("failed");
    let edit = "echo planted >/etc/ssl/certs/new.pem";
    run_after(&host, &repo, edit, &[], script).says("planted").receipt("no_change");
    host.run(&repo, &[], script).says("No such file").receipt("failed");
    assert_eq!(host.path("state/images/trees").read_dir().unwrap().count(), 1);
}

#[test]
fn no_link_dangles_and_one_to_a_shown_path_is_kept() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let (shown, unshown) = (host.write("share/tool", "shown\n"), host.write("tool", ""));
    let edit = format!("ln -s {shown} /etc/alternatives/a; ln -s {unshown} /etc/alternatives/b");
    let script = "find /etc/ -xtype l; cat /etc/alternatives/a; test -L /etc/alternatives/awk";
    let ran = run_after(&host, &repo, &edit, &[], script);
    ran.receipt("no_change");
    assert_eq!(ran.stderr, "shown\n");
}

#[test]
fn each_attempt_has_a_machine_id_of_its_own() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let id = || {
        let script = "cmp /etc/machine-id ~/id; grep -x '[0-9a-f]\\{32\\}' /etc/machine-id";
        let ran = host.run(&repo, &["--setup", "cat /etc/machine-id >~/id"], script);
        ran.receipt("no_change");
        ran.stderr
    };
    let (first, hosts) = (id(), std::fs::read_to_string("/etc/machine-id").unwrap_or_default());
    assert!(first != id() && first != hosts, "{first}");
}

#[test]
fn a_login_shell_keeps_the_path() {
    let host = Host::new();
    host.run(&host.project(OPEN), &[], "bash -lc 'command -v attempt'").receipt("no_change");
}
