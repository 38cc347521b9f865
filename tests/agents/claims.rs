//! Claims, from a suggestion to an agent that is told of it.

use harness::{Host, Ran, Repo};
use serde_json::{Value, json};

use crate::{assert_has, audit, run_agent, state_files_with};

const BASELINE: &str =
    r#"{"policy": {"allow": ["mcp__jern__recall_claims", "mcp__jern__record_claim"]}}"#;

fn claims(host: &Host, repo: &Repo, arguments: &[&str]) -> Ran {
    host.runnerd(&[&["claims"], arguments, &["--json", "--repo", repo.arg()]].concat())
}

fn list(host: &Host, repo: &Repo) -> Vec<Value> {
    claims(host, repo, &["list"]).exits(0).json().as_array().unwrap().clone()
}

fn add(host: &Host, repo: &Repo, statement: &str, more: &[&str]) -> Value {
    let add = ["add", "--kind", "decision", "--statement", statement];
    claims(host, repo, &[&add, more].concat()).exits(0).json()
}

/// What a plain command finds in its task file.
fn told(host: &Host, repo: &Repo, task: &str) -> String {
    let receipt = host.run(repo, &["--task", task], "cp $RUNNERD_TASK_FILE src/told");
    repo.published(&receipt.receipt("published"), "src/told")
}

/// Calls a tool in an attempt.
fn call(host: &Host, repo: &Repo, tool: &str, arguments: Value) -> Ran {
    let flags = ["--env", &format!("ARGUMENTS={arguments}")];
    host.run(repo, &flags, &format!("attempt call {tool} \"$ARGUMENTS\""))
}

#[test]
fn an_agents_claim_reaches_later_agents_only_while_a_person_holds_it() {
    let host = Host::new();
    let repo = host.project(BASELINE);
    let statement = "Money is counted in whole cents";
    let suggestion = json!({
        "kind": "invariant", "statement": statement, "scope": "billing", "anchors": ["src/main.txt"],
        "quote": "never a float",
    });
    let first = call(&host, &repo, "record_claim", suggestion).receipt("no_change");
    assert!(!first.to_string().contains(statement));
    assert!(state_files_with(&host, statement).iter().any(|file| file.contains("runnerd.db")));
    let [claim] = &list(&host, &repo)[..] else { panic!("one claim was expected") };
    assert_eq!([&claim["status"], &claim["author"]], [&json!("suggested"), &first["attempt"]]);
    let recall = || call(&host, &repo, "recall_claims", json!({ "query": "cents" }));
    assert_eq!(told(&host, &repo, "Round it"), "Round it");
    recall().says("No held claim");

    claims(&host, &repo, &["hold", "1"]).exits(0);
    let date = &claim["created"].as_str().unwrap()[..10];
    assert_has(told(&host, &repo, "Round it"), &format!("\n- [invariant, {date}] {statement}"));
    let ran = recall();
    ran.says(statement).says("never a float").says(first["attempt"].as_str().unwrap());
    let tool = &ran.receipt("no_change")["tools"][0];
    assert_eq!([&tool["tool"], &tool["calls"]], [&json!("recall_claims"), &json!(1)]);
    assert_eq!(told(&host, &host.project(BASELINE), "Round it"), "Round it");

    claims(&host, &repo, &["edit", "1", "--statement", "Money is counted in mills"]).exits(0);
    assert_has(told(&host, &repo, "Round it"), "counted in mills");
    claims(&host, &repo, &["retire", "1"]).exits(0);
    assert_eq!(told(&host, &repo, "Round it"), "Round it");
    claims(&host, &repo, &["delete", "1"]).exits(0);
    assert!(list(&host, &repo).is_empty());

    let events = audit(&host, "claim");
    let actions: Vec<_> = events.iter().map(|event| &event["action"]).collect();
    assert_eq!(actions, ["suggested", "held", "edited", "retired", "deleted"]);
    assert_eq!(events[0]["actor"], first["attempt"]);
    assert_has(&events[1]["actor"], "root");
}

#[test]
fn claims_stand_between_the_task_and_the_rules_and_not_in_the_commit_or_the_receipt() {
    let host = Host::new();
    host.configure("agents.copy.command = ['cp', '{task_file}', 'src/told']");
    let repo = host.project(BASELINE);
    assert_eq!(
        add(&host, &repo, "Never touch src/told", &["--anchor", "src/told"])["status"],
        "held"
    );
    let receipt = run_agent(&host, &repo, "copy", "Fix it", &[]).receipt("published");
    let text = repo.published(&receipt, "src/told");
    let places = ["Fix it", "Never touch", "Rules of"].map(|part| text.find(part).unwrap());
    assert!(places.is_sorted(), "{text}");
    assert!(!receipt.to_string().contains("Never touch"));
    let message = repo.sh(&format!("git log -1 --format=%B {}", repo.new_branches()[0]));
    assert!(message.starts_with("Fix it\n") && !message.contains("Never"), "{message}");
}

#[test]
fn without_the_grants_nothing_is_read_or_suggested() {
    let host = Host::new();
    let repo = host.project(BASELINE);
    add(&host, &repo, "Tabs, not spaces", &[]);
    assert_has(told(&host, &repo, "Indent"), "Tabs");
    repo.commit(&[("jern.json", r#"{"policy": {"deny": ["mcp__*"]}}"#)]);
    assert_eq!(told(&host, &repo, "Indent"), "Indent");
    let ran = call(&host, &repo, "recall_claims", json!({ "query": "tabs" })).exits(1);
    assert!(!ran.says("jern.json").to_string().contains("not spaces"));
    call(&host, &repo, "record_claim", json!({ "kind": "fact", "statement": "New" })).exits(1);
    assert_eq!(list(&host, &repo).len(), 1);
}

#[test]
fn at_most_twelve_claims_in_4000_characters_follow_the_task() {
    let host = Host::new();
    let (short, long) = (host.project(BASELINE), host.project(BASELINE));
    add(&host, &short, "The oldest is about caching", &[]);
    (0..13).for_each(|n| drop(add(&host, &short, &format!("Claim number {n}"), &[])));
    let text = told(&host, &short, "Mend caching");
    assert_eq!(text.matches("\n- [").count(), 12);
    assert_has(text, "The oldest");

    (0..3).for_each(|n| drop(add(&host, &long, &format!("{n}{}", "é".repeat(1499)), &[])));
    assert_eq!(told(&host, &long, "Mend caching").matches("\n- [").count(), 2);
}

#[test]
fn recall_gives_the_three_nearest_by_words_and_by_paths() {
    let host = Host::new();
    let repo = host.project(BASELINE);
    add(&host, &repo, "BOTH: retries back off", &["--anchor", "src/net", "--quote", "or we flood"]);
    add(&host, &repo, "HALF of the anchors", &["--anchor", "src/net", "--anchor", "docs"]);
    add(&host, &repo, "SCOPE holds the word", &["--scope", "retries"]);
    let third = ["--anchor", "src/net", "--anchor", "a", "--anchor", "b"];
    add(&host, &repo, "THIRD of the anchors", &third);
    add(&host, &repo, "NEITHER words nor paths", &["--anchor", "src/network"]);
    let query = json!({ "query": "\"retries\" NEAR( -x*", "paths": ["src/net/dial.rs"] });
    let ran = call(&host, &repo, "recall_claims", query).exits(0);
    let found = ran.says("or we flood").stderr.lines().filter(|line| line.starts_with("- ["));
    let found: Vec<_> = found.map(|line| line.split(' ').nth(3).unwrap()).collect();
    assert_eq!(found, ["BOTH:", "SCOPE", "HALF"]);
}

#[test]
fn a_suggestion_past_a_limit_or_with_a_credential_is_refused() {
    let host = Host::new();
    let repo = host.project(BASELINE);
    let anchors = |count| json!((0..count).map(|n| format!("src/{n}")).collect::<Vec<_>>());
    let full = json!({
        "kind": "fact", "statement": "é".repeat(2000), "scope": "s".repeat(500),
        "quote": "q".repeat(600), "anchors": anchors(32),
    });
    let wrong = [
        ("statement", json!("é".repeat(2001)), "2000"),
        ("scope", json!("s".repeat(501)), "500"),
        ("quote", json!("q".repeat(601)), "600"),
        ("anchors", anchors(33), "32"),
        ("kind", json!("rumour"), "invariant"),
        ("quote", json!("it is hunter2-hunter2"), "live credential"),
    ];
    let secret = format!("SECRET={}", host.write("secret", "hunter2-hunter2"));
    for (key, value, why) in wrong {
        let mut claim = full.clone();
        claim[key] = value;
        host.write("share/claim", claim.to_string());
        let script = "attempt call record_claim \"$(cat $SHARE/claim)\"";
        assert_has(host.run(&repo, &["--secret", &secret], script).exits(1).stderr, why);
    }
    assert!(list(&host, &repo).is_empty());
    call(&host, &repo, "record_claim", full).exits(0);
    assert_eq!(list(&host, &repo).len(), 1);
}

#[test]
fn a_revert_of_a_published_commit_suggests_one_rejected_claim() {
    let host = Host::new();
    let repo = host.project(BASELINE);
    let merge = |task, path| {
        let receipt = host.run(&repo, &["--task", task], &format!("date > {path}"));
        let receipt = receipt.receipt("published");
        let commit = receipt["publication"]["commit"].as_str().unwrap().to_owned();
        repo.sh(&format!("git merge -q --ff-only {commit}"));
        commit
    };
    let reverted = merge("Cache \x1b[1mevery\x1b[0m reply", "src/cache");
    merge("Keep this", "src/kept");
    assert!(list(&host, &repo).is_empty());

    let revert =
        repo.sh(&format!("git revert --no-edit {reverted} > /dev/null; git rev-parse HEAD"));
    assert_eq!(told(&host, &repo, "Next"), "Next");
    let [claim] = &list(&host, &repo)[..] else { panic!("one claim was expected") };
    assert_eq!([&claim["kind"], &claim["status"]], ["rejected", "suggested"]);
    assert_eq!(claim["anchors"], json!(["src/cache"]));
    assert_has(&claim["statement"], "reverted: Cache ");
    assert_has(&claim["evidence"][0]["text"], &revert);

    // A person who deletes the suggestion is not offered it again.
    claims(&host, &repo, &["delete", "1"]).exits(0);
    merge("Later", "src/later");
    merge("Later still", "src/last");
    assert!(list(&host, &repo).is_empty());
}
