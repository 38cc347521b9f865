//! Submodules: present at their pinned commits, unchangeable, and no way to other repositories.

use harness::{Host, Repo};
use sealed::respond;

use crate::forge::Forge;
use crate::{OPEN, SRC_ONLY, files, notices, violations};

const ADD: &str = "git -c protocol.file.allow=always submodule -q";

fn library(host: &Host, text: &str) -> Repo {
    let repo = host.repo(&[("lib.c", text), (".gitignore", "*.o\nbuild/\n")]);
    repo.sh("git tag -am Release v1");
    repo
}

/// A project that holds `vendor/lib`, which holds `inner`. Both are ahead of their pinned commits.
fn nested(host: &Host, baseline: &str) -> Repo {
    let (repo, lib, inner) =
        (host.project(baseline), library(host, "lib\n"), library(host, "inner\n"));
    lib.sh(&format!("{ADD} add {} inner; git commit -qm Inner", inner.arg()));
    repo.sh(&format!(
        "{ADD} add {} vendor/lib; {ADD} update --init --recursive; git commit -qm Lib",
        lib.arg()
    ));
    repo.sh("cd vendor/lib; echo later >lib.c; git commit -qam Later");
    repo.sh(&format!("rm -rf {} {}", lib.arg(), inner.arg()));
    repo
}

fn uncommitted(path: &str) -> String {
    format!(
        "The work tree has uncommitted changes, which this attempt did not get: {path}. Commit them, or add --uncommitted."
    )
}

/// Commits a submodule without cloning it.
fn declare(repo: &Repo, path: &str, url: &str, commit: &str) {
    repo.sh(&format!(
        "git config -f .gitmodules submodule.{path}.path {path}; git config -f .gitmodules submodule.{path}.url '{url}'
         mkdir -p {path}; git update-index --add --cacheinfo 160000,{commit},{path}; git add .gitmodules; git commit -qm Declare"
    ));
}

#[test]
fn nested_submodules_are_at_their_pinned_commits_and_their_build_output_is_no_change() {
    let host = Host::new();
    let repo = nested(&host, SRC_ONLY);
    let script = "cat vendor/lib/lib.c vendor/lib/inner/lib.c; git -C vendor/lib/inner describe
        git submodule update --init --recursive; git submodule status --recursive | cut -c1,42- | cut -d'(' -f1
        mkdir vendor/lib/build; touch vendor/lib/build/a vendor/lib/lib.o vendor/lib/inner/lib.o
        git status --porcelain";
    for lock in ["files", "none"] {
        let ran = host.run(&repo, &["--lock", lock], script);
        assert_eq!(notices(&ran.receipt("no_change")), uncommitted("vendor/lib"));
        assert_eq!(ran.stderr, "lib\ninner\nv1\n  vendor/lib \n  vendor/lib/inner \n");
    }
    let pinned = repo.sh("git rev-parse HEAD:vendor/lib");
    let receipt = host.run(&repo, &[], "echo more >>src/main.txt").receipt("published");
    let branch = receipt["publication"]["branch"].as_str().unwrap();
    assert_eq!(repo.sh(&format!("git rev-parse {branch}:vendor/lib")), pinned);

    repo.sh("git commit -qam 'Move the submodule'");
    host.run(&repo, &[], "grep later vendor/lib/lib.c; [ -z \"$(git status -s)\" ]")
        .receipt("no_change");
}

#[test]
fn a_change_inside_a_submodule_is_refused_by_name() {
    let host = Host::new();
    let repo = nested(&host, OPEN);
    let cases = [
        ("echo x >>vendor/lib/lib.c", "vendor/lib/lib.c"),
        ("cd vendor/lib/inner; echo x >>lib.c; git commit -qam Hide", "vendor/lib/inner/lib.c"),
        ("touch vendor/lib/new.c", "vendor/lib/new.c"),
        ("rm vendor/lib/lib.c", "vendor/lib/lib.c"),
        ("rm -rf vendor/lib", "submodule"),
        ("rm -rf vendor", "submodule"),
    ];
    for (script, named) in cases {
        let receipt = host.run(&repo, &[], script).receipt("refused");
        assert_eq!(violations(&receipt), ["unpublishable vendor/lib runner"], "{script}");
        assert!(receipt["violations"][0]["detail"].as_str().unwrap().contains(named), "{receipt}");
        assert_eq!(files(&receipt), [""; 0]);
    }
    let locked = nested(&host, SRC_ONLY);
    host.run(&locked, &[], "! echo x >>vendor/lib/lib.c").receipt("no_change");
}

#[test]
fn a_submodule_that_setup_fetches_is_the_same_in_a_snapshot() {
    let host = Host::new();
    let (repo, lib) = (host.project(OPEN), library(&host, "lib\n"));
    let shared = host.path("share/lib.git");
    lib.sh(&format!("git clone -q --bare . {}", shared.display()));
    declare(&repo, "lib", shared.to_str().unwrap(), &lib.sh("git rev-parse HEAD"));
    let setup = format!("{ADD} update --init");
    for restored in [false, true] {
        let flags = ["--setup", &setup, "--cache-key", ".gitmodules"];
        let ran = host.run(&repo, &flags, "touch lib/lib.o; git status --porcelain; cat lib/lib.c");
        assert_eq!(ran.receipt("no_change")["setup"]["restored"], restored);
        assert_eq!(ran.stderr, "lib\n");
    }
}

#[test]
fn a_path_on_the_host_is_opened_only_if_it_is_listed() {
    let host = Host::new();
    let (repo, sibling) = (host.project(OPEN), library(&host, "private\n"));
    let (commit, path) = (sibling.sh("git rev-parse HEAD"), sibling.arg());
    let urls = [("a", path.into()), ("b", format!("file://{path}")), ("c", "../1".into())];
    urls.iter().for_each(|(name, url)| declare(&repo, name, url, &commit));
    // A name and a path that would lead from the clones that the repository holds to the sibling.
    declare(&repo, "d", path, &commit);
    repo.sh("git config -f .gitmodules --rename-section submodule.d submodule.../../../1/.git
        git commit -qm Rename .gitmodules; mkdir -p .git/modules; rmdir a; ln -s ../1 a");
    // The sibling's own attempts fill the cache.
    host.run(&sibling, &[], "true").receipt("no_change");

    let count = "cat */lib.c 2>/dev/null | wc -l";
    let ran = host.run(&repo, &["--fetch-allow", path], count);
    assert_eq!((notices(&ran.receipt("no_change")), ran.stderr.trim()), (uncommitted("a"), "4"));
    let ran = host.run(&repo, &[], &format!("{count}; ! git cat-file -e {commit}"));
    assert_eq!(notices(&ran.receipt("no_change")).matches("a path on this host").count(), 4);
    assert_eq!(ran.stderr.trim(), "0");
}

#[test]
fn a_public_url_is_fetched_without_credentials_and_a_private_one_only_if_it_is_listed() {
    let forge = Forge::start();
    let host = &forge.host;
    let (repo, public, private) =
        (host.project(OPEN), library(host, "public\n"), library(host, "private\n"));
    let (public_url, private_url) =
        (forge.put(&public, "public", false), forge.put(&private, "private", true));
    declare(&repo, "public", &public_url, &public.sh("git rev-parse HEAD"));
    declare(&repo, "private", "../private.git", &private.sh("git rev-parse HEAD"));
    let with_token = private_url.replace("://", &format!("://acme:{}@", forge.gitea.read_token));
    declare(&repo, "with-token", &with_token, &private.sh("git rev-parse HEAD"));
    let url = forge.put(&repo, "app", true);
    forge.run(&private_url, &[], "true").receipt("no_change");

    let look = "cat */lib.c; git -C public describe";
    let unlisted = || {
        let ran = forge.run(&url, &[], look);
        let receipt = ran.receipt("no_change");
        assert_eq!(ran.stderr, "public\nv1\n");
        assert_eq!(notices(&receipt).matches("No credentials were sent").count(), 2, "{receipt}");
        assert_eq!(host.events(&receipt, "egress").len(), 0);
    };
    let listed = |flags: &[&str]| {
        let ran = forge.run(&url, flags, look);
        assert_eq!(notices(&ran.receipt("no_change")), "");
        assert_eq!(ran.stderr, "private\npublic\nprivate\nv1\n");
    };
    unlisted();
    listed(&["--fetch-allow", &private_url]);
    unlisted();
    let table =
        |repo: &str| format!("[[fetch_allow]]\nrepos = [{repo:?}]\nfrom = [{private_url:?}]");
    host.configure(&table(&public_url));
    unlisted();
    host.configure(&table(&url));
    listed(&[]);

    // A clone without its submodules takes a relative URL from its origin.
    host.run(&repo, &["--fetch-allow", &private_url], "grep private private/lib.c")
        .receipt("no_change");
    drop(forge.gitea);
    host.run(&repo, &[], "grep public public/lib.c").receipt("no_change");
}

#[test]
fn a_url_reaches_no_inner_address_directly_or_by_a_redirect() {
    let host = Host::new();
    let inner = host.origin("inner.example.test", |_| respond(200, "text/plain", ""));
    let outer = host.origin("outer.example.test", |request| {
        let mut moved = respond(302, "text/plain", "");
        let there = format!("https://inner.example.test{}", request.uri());
        moved.headers_mut().insert("location", there.parse().unwrap());
        moved
    });
    let plain = sealed::Origin::http(([127, 0, 0, 1], 8080), |_| respond(200, "text/plain", ""));
    host.configure(&format!("egress.allow_ranges = ['{}/32']", outer.address().ip()));
    let cases = [
        ("https://inner.example.test/a".into(), "no public address"),
        ("https://outer.example.test/a".into(), "\"inner.example.test\" was not reached"),
        (format!("https://{}/a", inner.address().ip()), "was not reached"),
        ("https://outer.example.test:8080/a".into(), "port"),
        ("https://localhost:8080/a".into(), "was not reached"),
        ("https://absent.example.test/a".into(), "could not be looked up"),
        ("http://127.0.0.1:8080/a".into(), "not an HTTPS URL"),
        ("git@outer.example.test:a".into(), "not an HTTPS URL"),
        ("ext::sh -c id".into(), "not supported"),
    ];
    for (url, why) in cases {
        let (repo, url): (_, String) = (host.project(OPEN), url);
        declare(&repo, "lib", &url, &"1".repeat(40));
        let said = notices(&host.run(&repo, &[], "[ -z \"$(ls lib)\" ]").receipt("no_change"));
        assert!(
            said.contains("The submodule lib was left empty") && said.contains(why),
            "{url}: {said}"
        );
    }
    assert_eq!((inner.connections(), plain.connections()), (0, 0));
    let requests = outer.requests();
    assert!(
        !requests.is_empty()
            && requests.iter().all(|one| !one.headers().contains_key("authorization"))
    );
}
