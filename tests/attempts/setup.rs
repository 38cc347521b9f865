//! The setup phase and its snapshots.

use std::fs;

use harness::{Host, Repo, tool};
use sealed::respond;

use crate::{DOCS, OPEN, SRC_ONLY, denied, files, rows, services, violations};

/// Fills the host's folder `www` with a Python package index of the wheels in `.tools/packages`.
pub(crate) fn write_package_index(host: &Host) {
    for wheel in tool("packages").read_dir().unwrap().flatten() {
        let name = wheel.file_name().into_string().unwrap();
        if let Some((project, _)) = name.split_once('-').filter(|_| name.ends_with(".whl")) {
            let folder = format!("www/simple/{}", project.to_lowercase().replace('_', "-"));
            host.write(
                &format!("{folder}/index.html"),
                format!("<!DOCTYPE html><a href='{name}'>{name}</a>"),
            );
            host.write(&format!("{folder}/{name}"), fs::read(wheel.path()).unwrap());
        }
    }
}

/// The project is `dataset`, with its own test suite, from its source distribution.
#[test]
fn a_real_project_installs_in_setup_passes_its_database_tests_and_then_skips_setup() {
    let host = services::host();
    write_package_index(&host);
    let www = host.path("www");
    let index = host.origin("packages.example.test", move |request| {
        let path = www.join(request.uri().path().trim_start_matches('/'));
        let body = fs::read(if path.is_dir() { path.join("index.html") } else { path });
        body.map_or(respond(404, "text/plain", ""), |body| respond(200, "text/html", body))
    });
    host.configure("egress.setup_allow = ['packages.example.test']");
    let repo = Repo::new(host.path("dataset"), &[]);
    repo.sh(&format!(
        "tar xf {}/dataset-*.tar.gz --strip-components 1 --no-same-owner",
        tool("packages").display()
    ));
    repo.commit(&[
        (".jern/baseline.json", &services::declaring(r#"["postgres:16"]"#)),
        ("requirements.txt", "alembic\npsycopg2-binary\npytest\nsqlalchemy\n"),
    ]);
    let setup = "/usr/bin/python3 -m venv .venv
        .venv/bin/pip install -q --cert $CA --index-url https://packages.example.test/simple -r requirements.txt";
    let flags = ["--setup", setup, "--cache-key", "requirements.txt"];
    let script = "attempt start-service postgres:16; export DATABASE_URL=postgresql+psycopg2:${DATABASE_URL#*:}
        .venv/bin/python -B -m pytest -q; psql -Atc 'select sum(xact_commit) > 50 from pg_stat_database' | grep -x t
        echo >>README.md";

    let first = host.run(&repo, &flags, script).says(" passed").receipt("published");
    assert_eq!(
        (files(&first), &first["setup"]["snapshot_kept"]),
        (vec!["modified README.md 1".into()], &true.into())
    );
    let connections = index.connections();
    let second = host.run(&repo, &flags, script).says(" passed").receipt("published");
    assert_eq!((&second["setup"]["restored"], index.connections()), (&true.into(), connections));
}

#[test]
fn setup_writes_anywhere_and_the_agent_is_locked_and_judged_only_for_its_own() {
    let host = Host::new();
    let repo = host.project(SRC_ONLY);
    let setup = "sed -i s/guide/built/ docs/guide.md; echo x >made; echo x >~/tool; git config core.abbrev 9; echo x >/tmp/x";
    let script = "grep -q built docs/guide.md; cat ~/tool made; echo y >~/tool; [ ! -e /tmp/x ]
        if echo y >docs/guide.md; then exit 9; fi; grep -q 'CapEff:.0*$' /proc/self/status; echo a >src/a";
    assert_eq!(
        files(&host.run(&repo, &["--setup", setup], script).receipt("published")),
        ["added src/a 1"]
    );
    let receipt = host.run(&repo, &["--setup", setup], "echo y >made").receipt("refused");
    assert_eq!(violations(&receipt), ["edits_within made baseline"]);
}

#[test]
fn setups_processes_tunnels_and_wider_list_end_before_the_agent_starts() {
    let host = Host::new();
    host.origin(DOCS, |_| respond(200, "text/plain", "hello\n"));
    host.configure("egress.setup_allow = ['docs.example.test']");
    let get = "curl -fsS --cacert $CA https://docs.example.test/";
    let setup = format!(
        "{get}; sleep 170 | openssl s_client -proxy ${{HTTPS_PROXY#*//}} -connect docs.example.test:443 >/tmp/log 2>&1 &
         until grep -q 'Verify return' /tmp/log; do sleep 0.02; done"
    );
    let script = format!("[ -z \"$(grep -l openssl /proc/[0-9]*/comm)\" ]; ! {get}");
    let receipt = host
        .run(&host.project(OPEN), &["--setup", &setup], &script)
        .says("hello")
        .receipt("no_change");
    let events = host.events(&receipt, "egress");
    assert_eq!(
        rows(&events.clone().into(), &["phase", "decision"]),
        ["setup allow", "setup allow", "agent deny"]
    );
    assert!(
        host.events(&receipt, "connection_ended")[1]["seq"].as_u64() < events[2]["seq"].as_u64()
    );
    assert_eq!(denied(&receipt), ["docs.example.test not_allowed 1"]);
}

#[test]
fn a_failed_setup_fails_the_attempt_and_shows_the_end_of_its_output() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let ran =
        host.run(&repo, &["--setup", "seq 1000; echo no such package; exit 4"], "echo agent ran");
    let receipt = ran.says("status 4").receipt("failed");
    assert!(receipt["setup"]["output_tail"].as_str().unwrap().ends_with("1000\nno such package"));
    assert!(!ran.stderr.contains("agent ran"));
    host.run(&repo, &["--setup", "sleep 170", "--timeout", "1s"], "true")
        .says("out of time")
        .receipt("failed");
}

#[test]
fn the_end_of_the_output_holds_no_part_of_a_secret() {
    let host = Host::new();
    let secret = format!("TOKEN={}", host.write("token", "hunter2-live-value"));
    let setup = "printf %s $TOKEN; head -c 65519 /dev/zero | tr '\\0' x; false";
    let ran = host.run(&host.project(OPEN), &["--secret", &secret, "--setup", setup], "true");
    assert!(!ran.receipt("failed").to_string().contains("live-value"));
}

#[test]
fn a_snapshot_serves_only_what_it_was_made_for() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let setup = "echo built >made; echo built >~/made; touch .git/from-setup";
    let restores = |repo: &Repo, more: &[&str], script: &str| {
        let flags = [&["--setup", setup, "--cache-key", "README.md"], more].concat();
        let script =
            format!("[ \"$(cat made ~/made | uniq)\" = built ]; {script}; echo agent >~/made");
        host.run(repo, &flags, &script).receipt("no_change")["setup"]["restored"] == true
    };
    assert!(!restores(&repo, &[], "true"));
    assert!(restores(&repo, &[], "[ -e .git/from-setup ]"));
    assert!(!restores(&host.project(OPEN), &[], "true"), "another repository");
    assert!(!restores(&repo, &["--env", "A=b"], "true"), "other variables");
    let secret = format!("TOKEN={}", host.write("token", "hunter2-live-value"));
    assert!(!restores(&repo, &["--secret", &secret], "true"), "a secret");
    repo.commit(&[("src/main.txt", "newer\n")]);
    assert!(restores(&repo, &[], "grep -q newer src/main.txt"));

    repo.sh("git checkout -qb side");
    repo.commit(&[("README.md", "another key\n")]);
    repo.sh("git checkout -q main");
    assert!(!restores(&repo, &["--ref", "side"], "true"));
    assert!(restores(&repo, &["--ref", "side"], "true"));
    repo.commit(&[("README.md", "another key\n"), ("more", "")]);
    assert!(!restores(&repo, &[], "true"), "made on another branch");
}

#[test]
fn a_snapshot_that_holds_a_live_credential_is_not_kept() {
    let host = Host::new();
    let secret = format!("TOKEN={}", host.write("token", "hunter2-live-value"));
    let flags =
        ["--secret", &secret, "--setup", "echo $TOKEN >~/.npmrc", "--cache-key", "README.md"];
    let setup =
        &host.run(&host.project(OPEN), &flags, "[ -s ~/.npmrc ]").receipt("no_change")["setup"];
    assert!(
        setup["not_kept_because"].as_str().unwrap().contains(".npmrc")
            && setup["snapshot_kept"] == false
    );
}
