//! `runnerd shell` and `runnerd attach`, on a real terminal.

use harness::{Host, Repo, Terminal};
use sealed::Layout;
use serde_json::json;

use crate::{OPEN, SECRET, SRC_ONLY, all_evidence, files, id, secret, verify, violations};

const PROMPT: &str = "/repo$ ";

fn shell(host: &Host, repo: &Repo, flags: &[&str]) -> Terminal {
    let mut terminal = Terminal::start(
        &host.command(&[&["shell", "--json", "--repo", repo.arg()], flags].concat()),
    );
    terminal.shows(PROMPT);
    terminal
}

#[test]
fn a_shell_comes_after_setup_has_job_control_and_follows_the_window() {
    let host = Host::new();
    let repo = host.project(SRC_ONLY);
    let mut terminal = shell(&host, &repo, &["--setup", "echo made-$((40 + 2)) >~/note"]);
    terminal.types("cat ~/note; stty size; echo $TERM $(tty) $(id -u)\n");
    terminal.shows("made-42").shows("24 200").shows("xterm-256color /dev/pts/0 1000").shows(PROMPT);
    terminal
        .resize(30, 120)
        .types("until [ \"$(stty size)\" != '24 200' ]; do sleep 0.05; done; stty size\n");
    terminal.shows("30 120").shows(PROMPT);
    terminal
        .types("sh -c 'echo up-$((1 + 1)); exec sleep 100'\n")
        .shows("up-2")
        .types("\x1a")
        .shows("Stopped");
    terminal.types("bg; kill %1; wait; echo gone-$?\n").shows("gone-0").shows(PROMPT);
    terminal
        .types("sh -c 'echo up-$((1 + 2)); exec sleep 100'\n")
        .shows("up-3")
        .types("\x03")
        .shows(PROMPT);
    terminal.types("echo status-$?; echo new >src/new; sleep 100 & exit 7\n").shows("status-130");

    let ran = terminal.wait().exits(0);
    let receipt = ran.json();
    assert_eq!(
        json!([receipt["outcome"], receipt["attached"]]),
        json!(["not_published", ["root"]])
    );
    assert_eq!((files(&receipt), repo.new_branches().len()), (vec!["added src/new 1".into()], 0));
    host.runnerd(&["output", "last"]).says("made-42");
    verify(&host, &receipt, &[]).exits(0).says("Inside");
}

#[test]
fn a_refusal_exits_with_0_unless_the_shell_was_to_publish() {
    let host = Host::new();
    let repo = host.project(SRC_ONLY);
    let receipt = shell(&host, &repo, &[]).types("touch stray; exit\n").wait().exits(0).json();
    assert_eq!(violations(&receipt), ["edits_within stray baseline"]);
    shell(&host, &repo, &["--publish"]).types("touch stray; exit\n").wait().receipt("refused");
    shell(&host, &repo, &["--publish"]).types("touch src/new; exit 1\n").wait().receipt("failed");
    let mut mend = shell(&host, &repo, &["--publish", "--from", id(&receipt)]);
    let receipt =
        mend.types("mv stray src/kept\n").shows(PROMPT).types("\x04").wait().receipt("published");
    assert_eq!(files(&receipt), ["added src/kept 0"]);
    host.runnerd(&["shell", "--repo", repo.arg()]).exits(2).says("needs a terminal");
}

#[test]
fn the_sandbox_can_only_draw_on_the_terminal_and_its_log_is_masked() {
    let host = Host::new();
    let mut terminal = shell(&host, &host.project(OPEN), &["--secret", &secret(&host)]);
    terminal
        .types(r"printf '\033]52;c;aGk=\007\033[21t\033[?1049h\033[31m%s\n' $TOKEN; exit")
        .types("\n");
    let ran = terminal.wait().exits(0);
    ran.says(&format!("\x1b[?1049h\x1b[31m{SECRET}")).says("\x1b[?1049l");
    assert!(!ran.stderr.contains("\x1b]") && !ran.stderr.contains("\x1b[21t"), "{:?}", ran.stderr);
    let evidence = all_evidence(&host, &ran.json());
    assert!(evidence.contains("[masked]") && !evidence.contains(SECRET));
}

#[test]
fn a_shell_works_on_an_image_and_ends_at_its_time_limit() {
    let host = Host::new();
    let layout = Layout::busybox();
    host.runnerd(&["image", "import", layout.path().to_str().unwrap(), "--name", "box"]).exits(0);
    let repo = host.project(OPEN);
    let made = host.run(&repo, &[], "echo early >new").receipt("published");
    let mut terminal =
        shell(&host, &repo, &["--image", "box", "--timeout", "5s", "--from", id(&made)]);
    let receipt = terminal
        .types("cat new /etc/motd\n")
        .shows("early")
        .shows("busybox")
        .wait()
        .exits(0)
        .json();
    assert_eq!(json!([receipt["ended"], receipt["outcome"]]), json!(["timeout", "not_published"]));
}

#[test]
fn a_person_attaches_to_a_running_attempt_and_the_evidence_says_so() {
    let host = Host::new();
    let (repo, script) =
        (host.project(OPEN), "echo waiting; until [ -e /tmp/go ]; do sleep 0.05; done");
    let mut running = host.start(&repo, &["--secret", &secret(&host)], script);
    running.wait_until_it_says("waiting");
    let attach = || Terminal::start(&host.command(&["attach", "last"]));
    attach()
        .shows(PROMPT)
        .types("echo $TOKEN seen-$((1 + 1)); echo fix >by-hand; exit 3\n")
        .wait()
        .exits(0);
    running.still_runs();
    // The attempt's end closes a shell that is still open.
    attach().shows(PROMPT).types("touch /tmp/go; sleep 100\n").wait().exits(0);

    let ran = running.wait();
    let receipt = ran.receipt("published");
    assert_eq!(
        (repo.published(&receipt, "by-hand"), &receipt["attached"]),
        ("fix".into(), &json!(["root"]))
    );
    assert_eq!((host.events(&receipt, "attached").len(), ran.stderr.as_str()), (2, "waiting\n"));
    host.runnerd(&["audit"]).says("opened a terminal");
    verify(&host, &receipt, &[]).exits(0);
    let transcript =
        std::fs::read_to_string(host.path(id(&receipt)).join("terminal-1.log")).unwrap();
    assert!(transcript.contains("[masked] seen-2"), "{transcript}");
    attach().wait().exits(2).says("is not running");
    assert_eq!(host.path("state/running").read_dir().unwrap().count(), 0);
}
