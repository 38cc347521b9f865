//! The kinds of repository that a caller can name.

use harness::Host;
use sealed::gitea::{self, Gitea};

use crate::{OPEN, id};

#[test]
fn bare_shallow_linked_and_other_users_repositories_get_the_branch_and_nothing_else() {
    let host = Host::new();
    let repo = host.project(OPEN);
    repo.commit(&[("second", "")]);
    repo.sh("git clone -q --bare . ../bare.git; git clone -q --depth 1 file://$PWD ../shallow; git worktree add -q --detach ../linked
        git clone -q --no-hardlinks . ../theirs; hook=../theirs/.git/hooks/reference-transaction
        printf '#!/bin/sh\\ntouch %s/../theirs/hooked\\n' $PWD >$hook; chmod +x $hook; chown -R 4242:4242 ../theirs");
    for name in ["bare.git", "shallow", "linked", "theirs"] {
        let (path, branch) = (host.path("repos").join(name), format!("for-{name}"));
        let script = "git log --oneline >/dev/null; echo new >new";
        host.runnerd(&[
            "run",
            "--json",
            "--repo",
            path.to_str().unwrap(),
            "--branch",
            &branch,
            "--",
            "sh",
            "-ec",
            script,
        ])
        .receipt("published");
        assert_eq!(repo.sh(&format!("cd ../{name}; git fsck 2>&1; git show {branch}:new; ls new hooked 2>/dev/null || true")), "new");
    }
    assert_eq!(repo.sh("find ../theirs ! -uid 4242"), "");
}

#[test]
fn a_url_is_fetched_and_pushed_and_only_a_verified_change_gets_the_write_token() {
    let host = Host::new();
    let gitea = Gitea::start(&host.path("gitea"), (sealed::address(10), 443), Some(&host.ca));
    gitea.push("main", &[(".jern/baseline.json", crate::SRC_ONLY)]);
    host.write("read.token", &gitea.read_token);
    host.write("write.token", &gitea.write_token);
    host.configure(&format!(
        "[forges.'{}']\nkind = 'gitea'\nread_token_file = 'read.token'\nwrite_token_command = ['sh', '-c', 'echo >>minted; cat write.token']",
        sealed::address(10)
    ));
    let url = gitea.repository_url();
    let run = |script| {
        host.runnerd(&[
            "run",
            "--json",
            "--repo",
            &url,
            "--task",
            "Add a file",
            "--",
            "sh",
            "-ec",
            script,
        ])
    };
    run("true").receipt("no_change");
    run("touch stray").receipt("refused");
    assert!(!host.path("minted").exists());

    let receipt = run("mkdir src; echo new >src/new").receipt("published");
    assert_eq!(std::fs::read_to_string(host.path("minted")).unwrap(), "\n");
    let pulls = gitea.api("GET", "/pulls", "");
    assert!(
        pulls.contains(id(&receipt))
            && pulls.contains(receipt["publication"]["commit"].as_str().unwrap())
    );
    assert!(
        receipt["publication"]["pull_request"]["url"].as_str().unwrap().contains(gitea::REPOSITORY)
    );
    let evidence = crate::all_evidence(&host, &receipt);
    assert!(!evidence.contains(&gitea.read_token) && !evidence.contains(&gitea.write_token));

    gitea.git(&["rm", "-q", ".jern/baseline.json"]);
    gitea.push("main", &[("src/a.rs", "")]);
    host.runnerd(&["init", "--repo", &url, "--pull-request"]).exits(0).says("/pulls/");
    assert!(gitea.api("GET", "/raw/.jern/baseline.json?ref=runnerd/baseline", "").contains("src/"));
}

#[test]
fn a_password_in_a_url_is_never_repeated() {
    let host = Host::new();
    let ran = host.runnerd(&[
        "run",
        "--json",
        "--repo",
        "https://user:hunter2-live@203.0.113.9/a/b",
        "--",
        "true",
    ]);
    let evidence = crate::all_evidence(&host, &ran.receipt("failed"));
    assert!(!(ran.to_string() + &evidence).contains("hunter2"));
}
