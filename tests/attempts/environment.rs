//! What a baseline declares in `environment`, and the flags that override it.

use harness::{Host, Repo};
use sealed::respond;
use serde_json::{Value, json};

use crate::{DOCS, OPEN, files, rows};

fn declaring(host: &Host, environment: Value) -> Repo {
    host.project(&json!({"policy": {}, "environment": environment}).to_string())
}

#[test]
fn a_declared_setup_reaches_the_setup_hosts_and_is_kept_until_its_key_changes() {
    let host = Host::new();
    let origin = host.origin(DOCS, |_| respond(200, "text/plain", "package\n"));
    host.configure("egress.setup_allow = ['docs.example.test']");
    let setup = "curl -fsS --cacert $CA https://docs.example.test/ >~/got";
    let repo = declaring(&host, json!({"setup": setup, "cache_keys": ["./README.md"]}));
    let restored = |flags: &[&str]| {
        host.run(&repo, flags, "grep package ~/got").receipt("no_change")["setup"]["restored"]
            == true
    };
    assert_eq!([restored(&[]), restored(&[])], [false, true]);
    repo.commit(&[("README.md", "another key\n")]);
    assert!(!restored(&[]));
    assert!(!restored(&["--cache-key", "docs/guide.md"]));
    assert_eq!(origin.connections(), 3);
    assert!(!restored(&["--setup", "echo package >~/got"]));
    assert_eq!(origin.connections(), 3);
}

#[test]
fn what_setup_exports_reaches_the_agent_also_from_a_snapshot() {
    let host = Host::new();
    let setup = r#"mkdir ~/bin; printf '#!/bin/sh\necho tool ran' >~/bin/tool; chmod +x ~/bin/tool
        printf '\357\273\277# A comment\r\n\r\nWORDS=a = "b"\r\nFLAG=setup\nRUNNERD_TASK=stale\n' >>$RUNNERD_ENV
        echo "PATH=$HOME/bin:$PATH" >>$RUNNERD_ENV"#;
    let repo = declaring(&host, json!({"setup": setup, "cache_keys": ["README.md"]}));
    let script =
        r#"tool; echo "$WORDS|$FLAG|$RUNNERD_TASK|${RUNNERD_ENV-unset}"; attempt check >/dev/null"#;
    for restored in [false, true] {
        let ran = host.run(&repo, &["--task", "Now", "--env", "FLAG=caller"], script);
        assert_eq!(ran.receipt("no_change")["setup"]["restored"], restored);
        assert_eq!(ran.stderr, "tool ran\na = \"b\"|caller|Now|unset\n");
    }
}

#[test]
fn a_mistake_in_the_exports_fails_setup_by_its_line_and_keeps_no_snapshot() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let cases = [
        ("printf 'A=1\\nexport B=hidden\\n' >$RUNNERD_ENV", "line 2"),
        ("ln -s /etc/passwd $RUNNERD_ENV", "not a regular file"),
        ("head -c 300000 /dev/zero >$RUNNERD_ENV", "the limit is"),
    ];
    for (setup, words) in cases {
        let flags = ["--setup", setup, "--cache-key", "README.md"];
        let receipt = host.run(&repo, &flags, "true").receipt("failed");
        let error = receipt["error"].as_str().unwrap();
        assert!(error.contains(words) && !error.contains("hidden"), "{error}");
        assert_eq!(receipt["setup"]["snapshot_kept"], false);
    }
}

#[test]
fn a_snapshot_has_the_git_settings_that_setup_made_also_on_a_later_commit() {
    let host = Host::new();
    for lock in ["files", "none"] {
        let setup = "git config app.mode test; git tag from-setup; echo /built >>.git/info/exclude
            printf '#!/bin/sh\\necho hook ran' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
            git status >/dev/null; git pack-refs --all";
        let repo =
            declaring(&host, json!({"lock": lock, "setup": setup, "cache_keys": ["README.md"]}));
        let script = "git config app.mode; git rev-parse HEAD; git status --porcelain
            git check-ignore built; git commit -q --allow-empty -m Empty";
        for (restored, newer) in [(false, false), (true, false), (true, true)] {
            let head = match newer {
                true => repo.commit(&[("src/main.txt", "newer\n")]),
                false => repo.sh("git rev-parse HEAD"),
            };
            let ran = host.run(&repo, &[], script);
            assert_eq!(ran.receipt("no_change")["setup"]["restored"], restored);
            assert_eq!(ran.stderr, format!("test\n{head}\nbuilt\nhook ran\n"), "{lock}");
        }
    }
}

#[test]
fn a_null_unsets_the_proxy_variables_and_egress_still_works_by_name() {
    let host = Host::new();
    host.origin(DOCS, |_| respond(200, "text/plain", "hello\n"));
    let env = json!({
        "HTTPS_PROXY": null, "https_proxy": null, "HTTP_PROXY": null, "http_proxy": null,
        "//": "A comment", "MODE": "test", "LEVEL": "1",
    });
    let repo = declaring(&host, json!({"network_allow": [DOCS], "env": env}));
    let script = r#"if env | grep -i '^https\?_proxy='; then exit 9; fi; echo $MODE $LEVEL
        curl -fsS --cacert $CA https://docs.example.test/"#;
    let ran = host.run(&repo, &["--env", "LEVEL=2", "--setup", "[ $MODE = test ]"], script);
    let receipt = ran.receipt("no_change");
    assert_eq!(ran.stderr, "test 2\nhello\n");
    assert_eq!(
        rows(&receipt["network"]["allowed"], &["host", "connections"]),
        [format!("{DOCS} 1")]
    );
}

#[test]
fn the_repository_is_at_its_workdir_and_repo_still_leads_there() {
    let host = Host::new();
    let repo = declaring(&host, json!({"workdir": "/code/shop/", "setup": "pwd -P"}));
    let script =
        "pwd -P; git rev-parse --show-toplevel; cd /repo; pwd -P; echo more >>/repo/README.md";
    let ran = host.run(&repo, &[], script);
    assert_eq!(files(&ran.receipt("published")), ["modified README.md 1"]);
    assert_eq!(ran.stderr, "/code/shop\n".repeat(4));
    for workdir in ["/home/runner/work/shop", "/repo"] {
        let ran = host.run(&repo, &["--workdir", workdir], "pwd -P");
        ran.receipt("no_change");
        assert_eq!(ran.stderr, format!("{workdir}\n").repeat(2));
    }
}

#[test]
fn a_bad_value_is_an_error_that_names_the_key_and_the_fix() {
    let host = Host::new();
    let cases = [
        (json!({"lock": "off"}), "environment.lock", "write \"files\" or \"none\""),
        (json!({"lock": false}), "environment.lock", "must be a string"),
        (json!({"setup": ["make"]}), "environment.setup", "must be a string"),
        (json!({"setup": " "}), "environment.setup", "write a shell command"),
        (json!({"cache_keys": ["a"]}), "environment.cache_keys", "add environment.setup"),
        (json!({"setup": "x", "cache_keys": ["../a"]}), "environment.cache_keys[0]", "root"),
        (json!({"setup": "x", "cache_keys": ["*.lock"]}), "environment.cache_keys[0]", "one file"),
        (json!({"image": ""}), "environment.image", "remove it"),
        (json!({"env": ["A=b"]}), "environment.env", "must be an object"),
        (json!({"env": {"CI": true}}), "environment.env", "in quotes"),
        (json!({"env": {"A B": ""}}), "environment.env", "letters, digits"),
        (json!({"env": {"RUNNERD_TASK": ""}}), "environment.env", "another name"),
        (json!({"env": {"PATH": "bin:${PATH}"}}), "environment.env", "$RUNNERD_ENV"),
        (json!({"workdir": "code"}), "environment.workdir", "absolute"),
        (json!({"workdir": "/"}), "environment.workdir", "absolute"),
        (json!({"workdir": "/code/../etc"}), "environment.workdir", "/code/shop"),
        (json!({"workdir": "/usr/src/app"}), "environment.workdir", "a system path"),
        (json!({"workdir": "/home"}), "environment.workdir", "/home/agent"),
        (json!({"workdir": "/repo/inner"}), "environment.workdir", "own /repo"),
    ];
    for (environment, key, fix) in cases {
        let receipt = host.run(&declaring(&host, environment), &[], "true").receipt("rejected");
        let error = receipt["error"].as_str().unwrap();
        assert!(error.contains(key) && error.contains(fix), "{error}");
    }
    let repo = host.project(OPEN);
    host.run(&repo, &["--cache-key", "README.md"], "true").says("setup").receipt("rejected");
    host.run(&repo, &["--workdir", "/etc/x"], "true").says("system path").receipt("rejected");
}

#[test]
fn a_key_of_another_program_at_the_top_level_stays_a_warning() {
    let host = Host::new();
    let repo = host.project(r#"{"policy": {}, "setup": "false"}"#);
    host.run(&repo, &[], "true").says("move it into").receipt("no_change");
}
