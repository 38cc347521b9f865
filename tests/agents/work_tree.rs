//! `runnerd agent` in a work tree. The commands' own tests are in `agent/cli`.

use harness::{Repo, binary, clean, finish};
use tempfile::TempDir;

#[test]
fn the_agent_needs_no_root_and_no_runner_configuration() {
    sealed::enter();
    let folder = TempDir::new().unwrap();
    let script = r#"(write_file (list :path "made.txt" :content "made"))
(Console.write-line (plist-get (shell (list :command "id -u; cat /proc/$PPID/task/*/children | wc -w")) :content))"#;
    let repo = Repo::new(folder.path().join("repo"), &[("task.ikr", script), ("bad.toml", "?")]);
    // The build's folder may be closed to other users.
    finish(clean("cp").arg(binary()).arg(folder.path().join("runnerd"))).exits(0);
    repo.sh("chmod 755 ..; chown -R 65534:65534 .");
    let agent = |args: &[&str]| {
        let mut command = clean("setpriv");
        command.args(["--reuid=65534", "--regid=65534", "--clear-groups", "../runnerd", "agent"]);
        finish(command.args(args).env("RUNNERD_CONFIG", "bad.toml").current_dir(repo.path()))
    };
    // Its only child is the shell: there is no monitor.
    agent(&["script", "task.ikr", "--auto"]).exits(0).says("65534\n1\n");
    assert_eq!(agent(&["receipt", "--json"]).exits(0).json()["files_touched"][0], "made.txt");
    agent(&["undo"]).exits(0);
    assert!(!repo.path().join("made.txt").exists());
    agent(&["run", "A task"]).exits(2).says("ANTHROPIC_API_KEY");
}
