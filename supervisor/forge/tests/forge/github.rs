//! The read-only tools on GitHub, and how requests travel.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{io, thread};

use runnerd_forge::{Error, MAX_TOOL_BYTES};
use sealed::{Origin, Response, address, respond};
use serde_json::{Value, json};

use crate::mock::*;
use crate::{PROPOSAL, assert_fails, assert_has, unix_time};

fn comment(body: &str) -> Value {
    json!({ "user": null, "created_at": "2026-01-02T03:04:05Z", "body": body })
}

#[test]
fn an_issue_shows_its_labels_description_and_first_fifty_comments() {
    let github = Github::start(|route, request| match route {
        "GET /issues/7" => {
            let mut issue = issue(7);
            issue["labels"] = json!([{ "name": "bug" }, { "name": "parser" }]);
            issue["body"] = "It \u{1b}[31mbreaks\u{7}.\r\nComments (none)".into();
            Some(answer(200, issue))
        }
        "GET /issues/7/comments" => {
            Some(page(request, None, (1..=51).map(|n| comment(&format!("Remark {n}.")))))
        }
        _ => None,
    });
    let text = github.repository().read_issue(7).unwrap();
    let start = "Issue #7 Title 7 (open, by reporter) [bug, parser]\n  It breaks.\n  Comments (none)\n\n\
        Comments (the first 50; there are more)\na deleted user, 2026-01-02T03:04:05Z:\n  Remark 1.\n";
    assert!(text.starts_with(start) && text.ends_with("Remark 50.\n"), "{text}");
    assert!(github.origin.requests().iter().all(|request| bearer(request) == READ));
    assert_fails(github.repository().read_issue(8), &["issues/8", "404", "does not exist"]);
}

#[test]
fn long_texts_are_cut_so_that_short_ones_stay_whole() {
    let github = Github::start(|route, request| {
        let (mut issue, long) = (issue(7), "é".repeat(60_000));
        issue["body"] = long.as_str().into();
        let comments = [&long, &long, "The short one."].map(comment);
        Some(if route == "GET /issues/7" {
            answer(200, issue)
        } else {
            page(request, None, comments)
        })
    });
    let text = github.repository().read_issue(7).unwrap();
    assert!((MAX_TOOL_BYTES - 2048..=MAX_TOOL_BYTES).contains(&text.len()), "{}", text.len());
    assert!(text.matches("[cut]").count() == 3 && text.ends_with("  The short one.\n"));
}

#[test]
fn the_list_follows_pages_and_leaves_pull_requests_out() {
    for (count, heading, pages) in [(300, "(100)", 3), (900, "(the first 100; there are more)", 3)]
    {
        let github = Github::start(move |_, request| {
            let item = |number| {
                let mut item = issue(number);
                if number % 3 != 0 {
                    item["pull_request"] = json!({ "merged_at": null });
                }
                item
            };
            (query(request, "state")? == "open").then(|| page(request, None, (1..=count).map(item)))
        });
        let text = github.repository().list_issues().unwrap();
        assert_has(&text, &[&format!("Open issues {heading}\n#3 Title 3 "), "#300 Title"]);
        assert_eq!(
            (text.lines().count(), github.routes()),
            (101, vec!["GET /issues".into(); pages])
        );
    }
}

#[test]
fn a_pull_request_shows_files_checks_reviews_and_comments_on_the_diff() {
    let github = Github::start(|route, request| {
        let user = json!({ "login": "maintainer" });
        let list = |key, items: Value| page(request, key, items.as_array().unwrap().clone());
        Some(match &*route.replace(SHA, "SHA") {
            "GET /pulls/8" => answer(200, pull(8, "topic", 1)),
            "GET /pulls/8/files" => list(
                None,
                json!([
                    { "filename": "a.rs", "status": "modified", "additions": 3, "deletions": 1 },
                ]),
            ),
            "GET /pulls/8/reviews" => list(
                None,
                json!([
                    { "id": 1, "user": user, "state": "CHANGES_REQUESTED", "body": "Add a test." },
                    { "id": 2, "user": user, "state": "PENDING", "body": "A draft" },
                ]),
            ),
            "GET /pulls/8/comments" => list(
                None,
                json!([
                    { "user": user, "body": "Why?", "path": "a.rs", "line": 12, "position": 2 },
                    { "user": user, "body": "Old", "path": "a.rs", "line": null, "original_line": 4 },
                ]),
            ),
            "GET /commits/SHA/status" => failure(403, "Resource not accessible by integration"),
            "GET /commits/SHA/check-runs" => list(
                Some("check_runs"),
                json!([
                    { "id": 1, "name": "test", "status": "completed", "conclusion": "failure" },
                    { "id": 2, "name": "lint", "status": "in_progress", "conclusion": null },
                ]),
            ),
            _ => return None,
        })
    });
    let expected = format!(
        "Pull request #8 Title 8 (open, by reporter), from topic at {SHA} into trunk\n\n\
         Files (1)\nmodified a.rs +3 -1\n\n\
         Statuses (unknown: the read token may not see them)\n\n\
         Checks (2)\nfailure: test\nin_progress: lint\n\n\
         Reviews (1)\nmaintainer: CHANGES_REQUESTED\n  Add a test.\n\n\
         Comments on the diff (2)\nmaintainer on a.rs, line 12:\n  Why?\n\
         maintainer on a.rs, line 4 of an earlier version:\n  Old\n"
    );
    assert_eq!(github.repository().read_pull_request(8).unwrap(), expected);
}

/// Only job 6 of six has passed. Their logs are at `storage`, by a signed URL.
fn with_failed_jobs(storage: &'static str) -> Github {
    Github::start(move |route, request| {
        let run = |id: u64, conclusion| json!({ "id": id, "name": format!("job {id}"), "status": "completed", "conclusion": conclusion });
        Some(match &*route.replace(SHA, "SHA") {
            "GET /pulls" => page(request, None, [pull(8, PROPOSAL.branch, 1)]),
            "GET /actions/runs" if query(request, "head_sha")? == SHA => {
                page(request, Some("workflow_runs"), [run(70, "success"), run(71, "failure")])
            }
            "GET /actions/runs/71/jobs" => {
                let jobs = [
                    (5, "cancelled"),
                    (1, "failure"),
                    (2, "timed_out"),
                    (3, "failure"),
                    (4, "failure"),
                    (6, "success"),
                ];
                let jobs = jobs.map(|(id, conclusion)| run(id, conclusion));
                page(request, Some("jobs"), jobs)
            }
            "GET /commits/SHA/status" => page(request, Some("statuses"), []),
            "GET /commits/SHA/check-runs" => page(request, Some("check_runs"), [run(6, "success")]),
            route => {
                let job = route.strip_prefix("GET /actions/jobs/")?.strip_suffix("/logs")?;
                let location = format!("{storage}/{job}?sig=signed");
                with_header(respond(302, "text/html", ""), "location", &location)
            }
        })
    })
}

#[test]
fn the_end_of_a_log_is_fetched_through_its_redirect_without_the_token() {
    let github = with_failed_jobs("https://203.0.113.11");
    let storage = Origin::https(&github.ca, address(11), &["203.0.113.11"], |request| {
        let end = format!("\u{1b}[1merror in {}\u{1b}[0m\r\n", request.uri().path());
        respond(200, "text/plain", format!("\u{feff}start\n{}{end}", "noise\n".repeat(50_000)))
    });
    let repository = github.repository();
    let text = repository.read_check_log(PROPOSAL.branch, None).unwrap();
    assert_has(
        &text,
        &["failed job job 1:\n  noise\n", "  error in /3\n", "More jobs have failed"],
    );
    assert!(text.len() <= MAX_TOOL_BYTES && !text.contains("start") && !text.contains("/4"));

    let text = repository.read_check_log(PROPOSAL.branch, Some("job 5")).unwrap();
    assert!(text.ends_with("  error in /5\n") && text.matches("The end of").count() == 1);
    let text = repository.read_check_log(PROPOSAL.branch, Some("job 6")).unwrap();
    assert_has(&text, &["No job of that name has failed", "success: job 6"]);
    assert_has(&repository.read_check_log("other", None).unwrap(), &["no open pull request"]);

    assert_eq!(storage.requests().len(), 4);
    for request in storage.requests() {
        assert_eq!(
            (header(&request, "authorization"), request.uri().query()),
            ("", Some("sig=signed"))
        );
    }
}

#[test]
fn a_log_is_not_fetched_in_the_clear_and_its_signed_url_is_in_no_error() {
    let github = with_failed_jobs("http://203.0.113.11");
    let storage = Origin::http((address(11), 80), |_| respond(200, "text/plain", "log"));
    assert_fails(github.repository().read_check_log(PROPOSAL.branch, None), &["HTTPS"]);
    assert_eq!(storage.connections(), 0);

    let github = with_failed_jobs("https://203.0.113.11");
    let _expired =
        Origin::https(&github.ca, address(11), &["203.0.113.11"], |_| respond(403, "text/xml", ""));
    let error = assert_fails(github.repository().read_check_log(PROPOSAL.branch, None), &["403"]);
    assert!(!error.contains("signed"), "{error}");
}

#[test]
fn an_issue_that_moved_to_another_repository_is_not_followed() {
    let location = format!("https://{HOST}/api/v3/repos/acme/private/issues/1");
    let github = Github::start(move |route, _| match route {
        "GET" => Some(answer(200, json!({ "full_name": "acme/project" }))),
        _ => Some(with_header(failure(301, "Moved Permanently"), "location", &location)),
    });
    assert_fails(github.repository().read_issue(7), &["301", "has moved"]);
    assert_eq!(github.routes(), ["GET /issues/7", "GET"]);
}

#[test]
fn a_renamed_repository_is_followed_within_the_api_only() {
    let renamed = |root: String| {
        Github::start(move |route, request| {
            Some(match route {
                "GET /repositories/1" => answer(200, json!({ "full_name": "other/name" })),
                "GET /repos/other/name/pulls" if query(request, "head")?.starts_with("other:") => {
                    page(request, None, [pull(8, PROPOSAL.branch, 1)])
                }
                "GET /repos/other/name/pulls" => page(request, None, []),
                "PATCH /repos/other/name/pulls/8" => answer(200, pull(8, PROPOSAL.branch, 1)),
                _ => with_header(
                    failure(301, "Moved"),
                    "location",
                    &format!("{root}/repositories/1"),
                ),
            })
        })
    };
    let propose = |github: &Github| {
        let repository = github.repository();
        repository.open_or_update(&repository.write_token()?, &PROPOSAL)
    };
    assert_eq!(propose(&renamed(format!("https://{HOST}/api/v3"))).unwrap().number, 8);
    for root in [format!("https://{HOST}/api/v33"), "https://203.0.113.11/api/v3".into()] {
        let github = renamed(root);
        let elsewhere =
            Origin::https(&github.ca, address(11), &["203.0.113.11"], |_| failure(404, ""));
        assert_fails(propose(&github), &["301"]);
        assert_eq!((github.routes().len(), elsewhere.connections()), (2, 0));
    }
}

/// Answers the first request with `first`.
fn limited(first: impl Fn() -> Response + Send + Sync + 'static) -> Github {
    let requests = AtomicUsize::new(0);
    Github::start(move |_, request| match requests.fetch_add(1, SeqCst) {
        0 => Some(first()),
        _ => Some(page(request, None, [issue(7)])),
    })
}

fn with_quota(response: Response, remaining: &str) -> Response {
    let response = with_header(response, "x-ratelimit-reset", &(unix_time() + 900).to_string());
    with_header(response, "x-ratelimit-remaining", remaining)
}

#[test]
fn a_short_rate_limit_is_waited_out() {
    let github = limited(|| with_header(failure(429, "secondary rate limit"), "retry-after", "1"));
    let start = Instant::now();
    assert_has(&github.repository().list_issues().unwrap(), &["#7"]);
    assert!(start.elapsed() >= Duration::from_secs(1) && github.routes().len() == 2);
}

#[test]
fn a_long_rate_limit_is_reported_and_nothing_is_asked_until_it_ends() {
    let primary = || with_quota(failure(403, "API rate limit exceeded"), "0");
    let secondary = || with_quota(failure(403, "You have exceeded a secondary rate limit"), "9");
    for (first, seconds) in [(primary as fn() -> Response, 870..=900), (secondary, 30..=60)] {
        let github = limited(first);
        let repository = github.repository();
        for _ in 0..2 {
            let result = repository.list_issues();
            let Err(Error::RateLimited { wait }) = result else { panic!("{result:?}") };
            assert!(seconds.contains(&wait.as_secs()), "{wait:?}");
        }
        assert_eq!(github.routes().len(), 1);
    }
}

#[test]
fn another_refusal_is_no_rate_limit_and_never_repeats_the_token() {
    let github = limited(|| with_quota(failure(403, &format!("{READ} may not")), "9"));
    let repository = github.repository();
    assert_fails(repository.list_issues(), &["403", "\"[token] may not\"", "permissions"]);
    assert_has(&repository.list_issues().unwrap(), &["#7"]);
}

#[test]
fn a_forge_that_is_untrusted_slow_or_no_forge_gives_a_clear_error() {
    let mut github = Github::start(|route, _| {
        if route == "GET /issues/1" {
            thread::sleep(Duration::from_secs(20));
        }
        Some(respond(200, "text/html", "<h1>Sign in</h1>"))
    });
    assert_fails(github.repository().list_issues(), &["check the forge's kind and api_url"]);
    github.network.timeout = Duration::from_millis(300);
    assert_fails(github.repository().read_issue(1), &["issues/1", "timeout"]);
    github.network = Default::default();
    assert_fails(github.repository().read_issue(2), &["certificate"]);
    assert!(!github.routes().contains(&"GET /issues/2".into()));
}

#[test]
fn the_upstream_proxy_carries_requests() {
    let mut github = Github::start(one_issue(|token| token == READ));
    let (asked, heads) = mpsc::channel();
    let proxy = sealed::listen((address(20), 3128), move |mut client| {
        let lines = BufReader::new(&client).lines().map(Result::unwrap);
        asked.send(lines.take_while(|line| !line.is_empty()).collect::<String>()).unwrap();
        let server = TcpStream::connect((address(10), 443)).unwrap();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &client, &mut &server));
            let _ = io::copy(&mut &server, &mut &client);
        });
    });
    github.network.proxy = Some(format!("http://ci:p%40ss@{proxy}/"));
    assert_has(&github.repository().list_issues().unwrap(), &["#7"]);
    let head = heads.try_recv().unwrap();
    assert_has(&head, &["CONNECT 203.0.113.10:443 ", "Basic Y2k6cEBzcw=="]);
    assert!(!head.contains(READ));
}
