//! Which forge holds a repository, and tokens from commands and files.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use runnerd_forge::{Forges, Network, Result};

use crate::mock::{Github, HOST, one_issue};
use crate::{assert_fails, assert_has};

fn forges(text: &str) -> Result<Forges> {
    crate::forges(text, Path::new("/nonexistent"), &Network::default())
}

fn three_forges() -> Forges {
    let tables = "[forges.'Git.Example.com']\nkind = 'gitea'\n\
        [forges.'git.example.com:3000']\nkind = 'gitea'\n\
        [forges.'example.com']\nkind = 'gitea'\napi_url = 'https://example.com/code/api/v1/'";
    forges(tables).unwrap()
}

fn find(address: &str) -> Result<Option<String>> {
    Ok(three_forges().find(address)?.map(|repository| repository.to_string()))
}

#[test]
fn every_spelling_of_a_repository_finds_it() {
    for address in [
        "https://git.example.com/acme/project",
        "https://GIT.example.com.:443/acme/project.git/",
        "https://user@git.example.com:3000/acme/project.git",
        "ssh://git@git.example.com:2222/acme/project.git",
        "git@git.example.com:acme/project.git",
    ] {
        assert_eq!(find(address).unwrap().unwrap(), "git.example.com/acme/project", "{address}");
    }
    let in_folder = find("https://example.com/code/acme/project").unwrap();
    assert_eq!(in_folder.unwrap(), "example.com/acme/project");
}

#[test]
fn another_host_port_or_folder_is_on_no_forge() {
    for address in [
        "https://git.example.com.example.net/acme/project",
        "https://git.example.com@example.net/acme/project",
        "https://git.example.com:8443/acme/project",
        "https://example.com/codes/acme/project",
        "https://example.com/code/../acme/project",
        "/srv/git.example.com:acme/project",
        "file://git.example.com/acme/project",
    ] {
        assert_eq!(find(address).unwrap(), None, "{address}");
    }
}

#[test]
fn a_bad_url_on_a_forge_is_refused_without_its_password() {
    let error = assert_fails(find("http://u:sesame@git.example.com/acme/project"), &["https://"]);
    assert!(!error.contains("sesame"));
    for path in ["acme", "acme/project/issues", "acme/a%2Fb"] {
        assert_fails(find(&format!("https://git.example.com/{path}")), &["OWNER/NAME"]);
    }
}

#[test]
fn a_url_that_git_may_read_differently_gets_no_token() {
    for address in [
        "https://git.example.com\\acme\\project?@example.net/",
        "https://git.example.com\\@example.net/../acme/project",
        "https://git.example.com/acme/project#@example.net/",
        "https://git.exam\tple.com/acme/project",
    ] {
        assert_fails(find(address), &["bad URL"]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_name_is_always_two_plain_segments(path in "(a|\\.|\\.\\.|%2e|%2F|/|/|\\.git|é){0,8}") {
        let address = format!("git@git.example.com:{path}");
        if let Ok(Some(repository)) = three_forges().find(&address) {
            let segments: Vec<&str> = repository.full_name().split('/').collect();
            prop_assert_eq!(segments.len(), 2);
            prop_assert!(segments.iter().all(|it| !["", ".", ".."].contains(it) && !it.contains('%')));
        }
    }
}

#[test]
fn a_mistake_in_a_table_is_named() {
    for (name, keys, problem) in [
        ("https://example.com", "", "one host"),
        ("*.example.com", "", "one host"),
        ("example.com", "api_url = 'https://u:p@example.com/api/v1'", "no user or query"),
        ("example.com", "read_token_command = []", "read_token_command is empty"),
        ("example.com", "write_token_command = ['a']\nwrite_token_file = 'b'", "keep one"),
        ("example.com", "app = { id = 1, key_file = 'k' }", "kind = \"github\""),
        ("example.com", "[forges.'EXAMPLE.com']\nkind = 'gitea'", "the same host"),
    ] {
        let result = forges(&format!("[forges.'{name}']\nkind = 'gitea'\n{keys}"));
        assert_fails(result.map(drop), &[name, problem]);
    }
}

fn command(access: &str, script: &str) -> String {
    format!("{access}_token_command = ['sh', '-c', {script:?}]\n")
}

#[test]
fn reading_reuses_its_token_renews_an_expired_one_and_never_mints_for_writing() {
    let github = Github::start(one_issue(|token| token == "2"));
    let read = "echo $RUNNERD_FORGE_HOST $RUNNERD_REPOSITORY >>reads; wc -l <reads";
    let tokens = command("read", read) + &command("write", "echo >>writes; wc -l <writes");
    let repository = github.repository_with(&tokens);
    for _ in 0..3 {
        assert_has(&repository.list_issues().unwrap(), &["#7"]);
    }
    let reads = fs::read_to_string(github.folder.path().join("reads")).unwrap();
    assert_eq!(reads, format!("{HOST} acme/project\n").repeat(2));
    let writes = [(); 2].map(|()| repository.write_token().unwrap());
    assert_eq!([writes[0].expose(), writes[1].expose()], ["1", "2"]);
    assert!(!format!("{writes:?}").contains('1'));
}

#[test]
fn without_tokens_a_public_repository_is_read_and_writing_says_what_to_set() {
    let github = Github::start(one_issue(str::is_empty));
    let repository = github.repository_with("");
    assert_has(&repository.list_issues().unwrap(), &["#7"]);
    assert_fails(repository.write_token(), &["acme/project", "set write_token_command"]);
}

#[test]
fn a_failing_token_source_is_named_and_its_output_is_not() {
    let mut github = Github::start(|_, _| None);
    github.network.timeout = Duration::from_secs(2);
    let token = |keys: &str| github.repository_with(keys).write_token();
    let start = Instant::now();
    for (script, cause) in [
        ("echo sesame; exit 3", "exit status: 3"),
        ("true", "it is empty"),
        ("echo token: sesame", "the secret alone"),
        ("yes sesame | head -c 100000", "16 KiB"),
        ("echo sesame; sleep 30", "timed out"),
    ] {
        let error = assert_fails(token(&command("write", script)), &["write token", "`sh`", cause]);
        assert!(!error.contains("sesame"), "{error}");
    }
    assert!(start.elapsed() < Duration::from_secs(20));
    assert_fails(token("write_token_command = ['./absent']"), &["absent", "No such file"]);
    assert_fails(token("write_token_file = 'absent'"), &["absent", "No such file"]);
    let lingering = command("write", "sleep 3 2>&- & echo sesame");
    assert_eq!(token(&lingering).unwrap().expose(), "sesame");
}
