//! What the commands and the console's pages say where a quick answer would be a wrong one.

use evidence::*;
use harness::wait_for;

use crate::bulk::console;
use crate::fixture::*;
use crate::hostile;

/// A page without its tags.
fn words(page: harness::Ran) -> harness::Ran {
    let texts = page.stdout.split('<').filter_map(|part| Some(part.split_once('>')?.1));
    let stdout = texts.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
    harness::Ran { stdout, ..page }
}

/// Records finished attempts, each with these requests: a host, and whether it was denied.
fn record<'a>(fixture: &Fixture, attempts: impl Iterator<Item = Vec<(&'a str, bool)>>) {
    let runner = hostile::open(&fixture.host);
    let (state, keys) = (runner.state(), runner.state().keys().unwrap());
    for (number, requests) in attempts.enumerate() {
        let dir = state.attempt_dir(&format!("att_{number:02}")).unwrap();
        let mut recorder = Recorder::create(&dir, &keys, Credentials::default(), 0).unwrap();
        recorder.append(Started::default()).unwrap();
        let request = |(host, is_denied): (&str, bool)| {
            let denial = is_denied.then_some(Decision::Deny { reason: Reason::NotAllowed });
            let (decision, host) =
                (denial.unwrap_or(Decision::Allow { address: None }), host.into());
            Event::from(Egress {
                connection: None,
                phase: Phase::Agent,
                via: Via::Connect,
                host,
                port: Some(443),
                decision,
            })
        };
        recorder.append_all(requests.into_iter().map(request)).unwrap();
        recorder.finish(Outcome::NoChange, None).unwrap();
    }
}

#[test]
fn a_count_opens_exactly_its_rows() {
    let fixture = Fixture::new();
    let kinds = [
        (60, vec![(DOCS, true)]),
        (15, vec![(DOCS, false), (PASTE, true)]),
        (15, vec![(DOCS, false)]),
    ];
    record(&fixture, kinds.into_iter().flat_map(|(count, requests)| vec![requests; count]));
    fixture.ok(&["list", "--host", DOCS, "--denied"]).says("60 attempts.");
    assert_eq!(
        fixture
            .ok(&["list", "--host", DOCS, "--denied", "--json"])
            .json()
            .as_array()
            .unwrap()
            .len(),
        60
    );

    let get = console(&fixture.host);
    words(get(&format!("/console?host={DOCS}&network=denied"))).says("60 attempts");
    for (query, count) in [("?decision=denied", 60), ("?decision=allowed", 30), ("", 90)] {
        let page = get(&format!("/console/egress{query}")).stdout;
        let cell = page.split_once(r#"data-label="Attempts"><a href=""#).unwrap().1;
        let (link, rest) = cell.split_once('"').unwrap();
        assert!(
            link.contains(DOCS)
                && rest.split("</a>").next().unwrap().contains(&format!(">{count}<"))
        );
        words(get(&link.replace("&amp;", "&"))).says(&format!(" {count} attempts"));
    }
}

#[test]
fn a_search_finds_a_part_of_a_name_and_says_when_names_were_folded() {
    let fixture = Fixture::new();
    let flood: Vec<_> = (0..3000).map(|number| format!("n{number}.example.test")).collect();
    let flood = flood.iter().map(|host| (&**host, true)).chain([(PASTE, true)]).collect();
    record(&fixture, [vec![(DOCS, false)], flood].into_iter());
    let get = console(&fixture.host);
    fixture.ok(&["log", "--host", "docs"]).says(DOCS).says("No host is named docs");
    get("/console/egress?host=docs").says(DOCS);
    fixture.ok(&["list", "--host", PASTE]).says("this host may be among them");
    for page in ["", "/egress", "/events"] {
        get(&format!("/console{page}?host={PASTE}")).says("this host may be among them");
    }
}

#[test]
fn bytes_of_an_open_connection_show_and_a_crash_is_never_called_whole() {
    let fixture = Fixture::new();
    let script = format!(
        r#"(head -c 5400000 /dev/zero; sleep 100) | curl -s --cacert "$CA" -H Expect: -T - https://{DOCS}/"#
    );
    let (running, get) = (fixture.host.start(&fixture.repo, &[], &script), console(&fixture.host));
    wait_for("the bytes", || words(get("/console")).stdout.contains("at least 5.").then_some(()));
    let attempt = id(&fixture.ok(&["list", "--json"]).json()[0]);
    let pages =
        ["/console".into(), "/console/egress".into(), format!("/console/attempts/{attempt}")];
    let check = || pages.iter().for_each(|page| _ = words(get(page)).says("at least 5."));
    check();
    running.signal("KILL");
    running.wait();
    wait_for("its recovery", || {
        fixture.ok(&["gc"]);
        get(&pages[2]).stdout.contains("the end of its log may be missing").then_some(())
    });
    check();
    assert!(!get(&pages[2]).stdout.contains("is whole"));
    fixture.ok(&["log", "--summary"]).says("at least 5.");
    fixture.ok(&["receipt", &attempt]).says("at least 5.");
    fixture.ok(&["list"]).says("failed (interrupted)  -      unknown");
    fixture.ok(&["audit", "last"]).says(&format!("{DOCS} × 1"));
}

#[test]
fn a_log_that_is_edited_cut_or_deleted_is_marked_everywhere_and_its_facts_are_unknown() {
    let fixture = Fixture::new();
    let script = format!("get {PASTE}");
    let [edited, cut, deleted, removed] = [(); 4].map(|()| fixture.run("no_change", &[], &script));
    let get = console(&fixture.host);
    assert!(!get("/console").stdout.contains("Damaged"));
    let log = |id: &str| format!("state/attempts/{id}/events.jsonl");
    fixture.alter(&log(&edited), PASTE, DOCS);
    let text = std::fs::read_to_string(fixture.host.path(&log(&cut))).unwrap();
    fixture.host.write(&log(&cut), text.split_inclusive('\n').take(2).collect::<String>());
    std::fs::remove_file(fixture.host.path(&log(&deleted))).unwrap();
    std::fs::remove_dir_all(fixture.host.path(&format!("state/attempts/{removed}"))).unwrap();

    assert_eq!(get("/console").stdout.matches(">Damaged<").count(), 4);
    let listed = fixture.host.runnerd(&["list"]).exits(1);
    assert_eq!(listed.stdout.matches("damaged  unknown  unknown").count(), 4, "{listed}");
    for command in ["receipt", "diff"] {
        fixture.host.runnerd(&[command, &cut]).exits(1).says("is not whole");
    }
    let mut follower = harness::Running::start(&mut fixture.host.command(&["log", "--follow"]));
    for id in [&edited, &cut, &deleted, &removed] {
        follower.wait_until_it_says(&format!("the log of {id} is not whole"));
        for list in ["/egress", "/events", "/repos"] {
            get(&format!("/console{list}")).says("may be wrong").says(id);
        }
        let page = words(get(&format!("/console/attempts/{id}")));
        page.says("does not verify").says("unknown");
        assert!(
            !page.stdout.contains("reached no host") && !page.stdout.contains("Denials 0"),
            "{page}"
        );
    }
}

#[test]
fn a_patch_says_that_it_lacks_a_file_or_has_a_mask() {
    let fixture = Fixture::new();
    fixture.repo.commit(&[("src/old.txt", "a-dummy-secret-value\n")]);
    let secret = format!("KEY={}", fixture.host.write("key", "a-dummy-secret-value"));
    let attempt = fixture.run("refused", &["--secret", &secret], "echo more >>src/old.txt; mkfifo src/pipe; git init -q src/inner; echo x >src/inner/a; echo >stray");
    let page = console(&fixture.host)(&format!("/console/attempts/{attempt}"));
    for shown in [page, fixture.ok(&["diff", &attempt])] {
        shown.says("The patch lacks").says("A credential is masked in 1 file");
    }
    let whole = fixture.ok(&["diff", &fixture.run("published", &[], "echo >src/new")]);
    assert_eq!(whole.stderr, "");
}

#[test]
fn a_repository_says_what_agents_are_told_and_keeps_its_name_when_all_is_deleted() {
    let fixture = Fixture::new();
    let of = |words: &[&str]| fixture.ok(&[words, &["--repo", fixture.repo.arg()]].concat());
    let add = |number: u32| {
        of(&["claims", "add", "--kind", "fact", "--statement", &format!("Fact {number}")])
    };
    add(1);
    let get = console(&fixture.host);
    let list = get("/console/repos").stdout;
    let page = list.split('"').find(|it| it.starts_with("/console/repos/")).unwrap();
    get(page).says("If the policy grants recall_claims");
    of(&["claims", "delete", "1"]);
    get(page).says("Nobody has made a claim");
    for shown in [get("/console/audit"), fixture.ok(&["audit"])] {
        shown.says(&format!("deleted claim 1 of {}", fixture.repo.arg()));
    }

    add(1);
    fixture.run("no_change", &[], "true");
    get(page).says("Agents are told none of these");
    fixture.repo.commit(&[(
        ".jern/baseline.json",
        r#"{"policy": {"allow": ["mcp__jern__recall_claims"]}}"#,
    )]);
    fixture.repo.sh("git branch side");
    let attempt = fixture.run("no_change", &["--ref", "side"], "true");
    words(get(page))
        .says("An agent is told all of these")
        .says("That attempt ran on side")
        .says(&attempt);
    (2..=13).for_each(|number| drop(add(number)));
    get(page).says("at most 12 of these");
}
