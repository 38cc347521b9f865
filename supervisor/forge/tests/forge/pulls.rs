//! Opening and updating pull requests on GitHub.

use std::sync::Mutex;

use runnerd_forge::{Proposal, PullRequest, Result};
use serde_json::{Value, json};

use crate::mock::*;
use crate::{PROPOSAL, assert_fails};

/// `pulls` are open. The first `stale` searches find none of them, as when two callers race.
fn with_pulls(pulls: Vec<Value>, stale: usize) -> Github {
    let state = Mutex::new((pulls, stale));
    Github::start(move |route, request| {
        let (pulls, stale) = &mut *state.lock().unwrap();
        let invalid = |error: Value| {
            answer(422, json!({ "message": "Validation Failed", "errors": [error] }))
        };
        let is_from = |pull: &Value, branch: &str| pull["head"]["ref"] == branch;
        Some(match route {
            _ if bearer(request) != WRITE => failure(403, "Resource not accessible"),
            "GET" => answer(200, json!({ "id": 1, "default_branch": "trunk" })),
            "GET /pulls" if *stale > 0 => {
                *stale -= 1;
                page(request, None, [])
            }
            "GET /pulls" => {
                let head = query(request, "head")?;
                let branch = head.strip_prefix("acme:")?;
                page(request, None, pulls.iter().filter(|pull| is_from(pull, branch)).cloned())
            }
            "POST /pulls" => {
                let fields = body(request);
                let length = |key: &str| fields[key].as_str().unwrap().chars().count();
                let branch = fields["head"].as_str()?;
                if !(1..=256).contains(&length("title")) || length("body") > 65_536 {
                    invalid(json!({ "code": "custom", "message": "too long" }))
                } else if fields["base"] == "absent" {
                    invalid(
                        json!({ "resource": "PullRequest", "field": "base", "code": "invalid" }),
                    )
                } else if pulls
                    .iter()
                    .any(|it| is_from(it, branch) && it["head"]["repo"]["id"] == 1)
                {
                    invalid(json!({ "code": "custom", "message": "A pull request already exists" }))
                } else {
                    pulls.push(pull(pulls.len() as u64 + 1, branch, 1));
                    answer(201, pulls.last()?.clone())
                }
            }
            route => {
                let number: usize = route.strip_prefix("PATCH /pulls/")?.parse().ok()?;
                answer(200, pulls.get(number - 1)?.clone())
            }
        })
    })
}

fn propose(github: &Github, proposal: Proposal) -> Result<PullRequest> {
    let repository = github.repository();
    repository.open_or_update(&repository.write_token()?, &proposal)
}

fn last_body(github: &Github) -> Value {
    body(github.origin.requests().last().unwrap())
}

#[test]
fn a_branch_gets_one_pull_request_which_is_then_updated() {
    let github = with_pulls(vec![], 0);
    let url = format!("https://{HOST}/acme/project/pull/1");
    let first = PullRequest { number: 1, url, opened: true };
    assert_eq!(propose(&github, PROPOSAL).unwrap(), first);
    let sent = json!({ "title": PROPOSAL.title, "body": "A receipt", "head": "runnerd/one", "base": "trunk" });
    assert_eq!(last_body(&github), sent);

    let second = propose(&github, Proposal { body: "Another", ..PROPOSAL }).unwrap();
    assert_eq!(second, PullRequest { opened: false, ..first });
    assert_eq!(last_body(&github), json!({ "body": "Another" }));
    assert_eq!(
        github.routes(),
        ["GET /pulls", "GET", "POST /pulls", "GET /pulls", "PATCH /pulls/1"]
    );
}

#[test]
fn a_forks_pull_request_from_a_branch_of_the_same_name_is_left_alone() {
    let github = with_pulls(vec![pull(1, PROPOSAL.branch, 2)], 0);
    let ours = propose(&github, PROPOSAL).unwrap();
    assert_eq!((ours.number, ours.opened), (2, true));
}

#[test]
fn losing_a_race_updates_the_winners_pull_request() {
    let github = with_pulls(vec![pull(1, PROPOSAL.branch, 1)], 1);
    assert!(!propose(&github, PROPOSAL).unwrap().opened);
    assert_eq!(github.routes()[2..], ["POST /pulls", "GET /pulls", "PATCH /pulls/1"]);
}

#[test]
fn a_refusal_names_its_field() {
    let github = with_pulls(vec![], 0);
    let result = propose(&github, Proposal { base: Some("absent"), ..PROPOSAL });
    assert_fails(result, &["422", "Validation Failed", "base"]);
}

#[test]
fn a_branchs_name_stays_text_in_the_query() {
    let github = with_pulls(vec![], 0);
    let proposal = Proposal { branch: "a&state=all#é+%2F", ..PROPOSAL };
    assert!(propose(&github, proposal).unwrap().opened);
    assert!(!propose(&github, proposal).unwrap().opened);
}

#[test]
fn titles_and_bodies_are_made_to_fit() {
    let github = with_pulls(vec![], 0);
    let (title, text) = (format!("A\nB{}", "é".repeat(300)), "`@everyone`\n".repeat(9000));
    propose(&github, Proposal { title: &title, body: &text, ..PROPOSAL }).unwrap();
    let sent = last_body(&github);
    assert!(sent["title"].as_str().unwrap().starts_with("A Bé"));
    assert!(sent["body"].as_str().unwrap().contains("\n`@everyone`\n\n(Cut to fit."));
    propose(&github, Proposal { title: " \n", branch: "two", ..PROPOSAL }).unwrap();
    assert_eq!(last_body(&github)["title"], "two");
}
