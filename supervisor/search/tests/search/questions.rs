//! What the index answers.

use evidence::*;
use jiff::Timestamp;
use runnerd_search::*;

use crate::fixture::*;

const DOCS: &str = "docs.example.com";
const PASTE: &str = "paste.example.net";

fn three_attempts() -> State {
    let state = State::new();
    let first = vec![
        allowed(1, Phase::Setup, DOCS),
        allowed(2, Phase::Agent, DOCS),
        ended(1, DOCS, 10),
        ended(2, DOCS, 20),
        denied("PASTE.Example.net."),
    ];
    state.record("att_1", "shop", first, Outcome::Published);
    state.record("att_2", "blog", vec![denied(PASTE), denied(DOCS)], Outcome::Refused);
    let third = vec![allowed(1, Phase::Agent, PASTE), ended(1, PASTE, 5 << 20)];
    state.record("att_3", "shop.git", third, Outcome::NoChange);
    state
}

fn time_of(state: &State, id: &str, seq: usize) -> Option<Timestamp> {
    Some(state.dir(id).events().unwrap().nth(seq - 1).unwrap().unwrap().time)
}

#[test]
fn events_are_found_by_host_decision_repository_phase_and_time() {
    let state = three_attempts();
    let (index, any) = (state.index(), EventFilter::default);
    let check = |filter, expected: &[&str]| assert_eq!(events(&index, &filter), expected);
    check(by_host("Paste.Example.Net"), &["att_1:6", "att_2:2", "att_3:2", "att_3:3"]);
    for pasted in ["https://paste.example.net/a?b", " paste.example.net.:443 "] {
        check(by_host(pasted), &["att_1:6", "att_2:2", "att_3:2", "att_3:3"]);
    }
    for part in ["example.net", "paste", "*ste.ex*"] {
        check(by_host(part), &["att_1:6", "att_2:2", "att_3:2", "att_3:3"]);
    }
    let notes = index.host_notes(&by_host("paste")).unwrap();
    assert_eq!(notes, ["No host is named paste. This covers 1 host with that in the name."]);
    check(by_host(&exactly("paste")), &[]);
    check(by_host("*.example.net"), &["att_1:6", "att_2:2", "att_3:2", "att_3:3"]);
    check(by_host("*.ample.net"), &[]);
    check(
        EventFilter { access: Some(Access::Denied), ..any() },
        &["att_1:6", "att_2:2", "att_2:3"],
    );
    check(EventFilter { access: Some(Access::Allowed), ..by_host(PASTE) }, &["att_3:2"]);
    check(EventFilter { phase: Some(Phase::Setup), ..any() }, &["att_1:2", "att_1:4"]);
    for repo in ["shop", "shop.git", "id-shop"] {
        let filter = EventFilter { repo: Some(repo.into()), ..by_host(PASTE) };
        check(filter, &["att_1:6", "att_3:2", "att_3:3"]);
    }
    check(EventFilter { attempt: Some("att_2".into()), ..by_host(DOCS) }, &["att_2:3"]);
    let (since, until) = (time_of(&state, "att_2", 2), time_of(&state, "att_2", 4));
    check(EventFilter { since, until, ..any() }, &["att_2:2", "att_2:3"]);
}

#[test]
fn pages_of_events_join_up_in_either_order() {
    let state = three_attempts();
    let index = state.index();
    let one = EventFilter { attempt: Some("att_1".into()), ..EventFilter::default() };
    for filter in [EventFilter::default(), by_host(DOCS), one] {
        for order in [Order::OldestFirst, Order::NewestFirst] {
            let (mut names, mut after) = (Vec::new(), None);
            loop {
                let page = index.events(&filter, order, after, 2).unwrap();
                names.extend(page.items.iter().map(name));
                let Some(next) = page.next else { break };
                after = Some(next.to_string().parse().unwrap());
            }
            if order == Order::NewestFirst {
                names.reverse();
            }
            assert_eq!(names, events(&index, &filter));
        }
    }
}

#[test]
fn the_summary_adds_up_each_host_and_knows_who_reached_it_first() {
    let state = three_attempts();
    let hosts = state.index().hosts(&EventFilter::default()).unwrap();
    let counts = |host: &HostSummary| {
        (host.attempts, host.connections, host.denials, host.bytes_up, host.bytes_down)
    };
    assert_eq!(hosts.iter().map(|host| &*host.host).collect::<Vec<_>>(), [DOCS, PASTE]);
    assert_eq!(counts(&hosts[0]), (2, 2, 1, 30, 2000));
    assert_eq!(counts(&hosts[1]), (3, 1, 2, 5 << 20, 1000));
    assert_eq!((hosts[0].largest_upload, &*hosts[0].largest_upload_attempt), (30, "att_1"));
    assert_eq!(Some(hosts[1].first_seen), time_of(&state, "att_1", 6));
    assert_eq!(Some(hosts[1].last_seen), time_of(&state, "att_3", 3));
    // Having been denied before does not make a host a familiar one to reach.
    assert_eq!(hosts[1].first_ever_attempt, "att_3");

    let second = EventFilter { attempt: Some("att_2".into()), ..by_host(PASTE) };
    assert_eq!(state.index().hosts(&second).unwrap()[0].first_ever_attempt, "att_1");
}

#[test]
fn a_period_that_cuts_through_an_attempt_is_counted_exactly() {
    let state = State::new();
    let work = (1..=4).flat_map(|n| [allowed(n, Phase::Agent, DOCS), ended(n, DOCS, 1 << n)]);
    state.record("att_1", "shop", work.collect(), Outcome::NoChange);
    let count = |since, until| {
        let hosts = state.index().hosts(&EventFilter { since, until, ..by_host(DOCS) }).unwrap();
        hosts.first().map(|host| (host.connections, host.bytes_up))
    };
    let at = |seq| time_of(&state, "att_1", seq);
    assert_eq!(count(at(1), at(10)), Some((4, 30)));
    assert_eq!(count(at(4), None), Some((3, 28)));
    assert_eq!(count(None, at(9)), Some((4, 14)));
    assert_eq!(count(at(4), at(7)), Some((2, 4)));
    assert_eq!(count(at(10), None), None);
}

#[test]
fn folded_and_absurd_counts_agree_with_the_receipt() {
    let state = State::new();
    let mut recorder = state.start("att_1", "shop", "flood");
    recorder.append_all((0..500).map(|_| denied(PASTE))).unwrap();
    recorder.append(ended(1, DOCS, u64::MAX)).unwrap();
    state.index();
    recorder.append(ended(2, DOCS, u64::MAX)).unwrap();
    let receipt = recorder.finish(Outcome::NoChange, None).unwrap();
    assert!(receipt.network.folded > 0);
    let hosts = state.index().hosts(&EventFilter::default()).unwrap();
    assert_eq!((hosts[0].denials, hosts[1].bytes_up), (500, i64::MAX as u64));
    assert_eq!(latest(&state.index()).denials, 500);
}

#[test]
fn attempts_are_filtered_and_paged_newest_first() {
    let state = three_attempts();
    let _running = state.start("att_4", "blog", "Mend the FEED\n\nIt is empty.");
    let (index, any) = (state.index(), AttemptFilter::default);
    let check = |filter, expected: &[&str]| assert_eq!(attempts(&index, filter), expected);
    check(AttemptFilter { repo: Some("shop".into()), ..any() }, &["att_3", "att_1"]);
    check(AttemptFilter { status: Some(Status::Finished(Outcome::Refused)), ..any() }, &["att_2"]);
    check(AttemptFilter { status: Some(Status::Unfinished), ..any() }, &["att_4"]);
    check(AttemptFilter { host: Some(DOCS.into()), ..any() }, &["att_2", "att_1"]);
    check(AttemptFilter { access: Some(Access::Denied), ..any() }, &["att_2", "att_1"]);
    check(AttemptFilter { text: Some("feed  Blog".into()), ..any() }, &["att_4"]);
    check(AttemptFilter { since: time_of(&state, "att_3", 1), ..any() }, &["att_4", "att_3"]);
    check(AttemptFilter { until: time_of(&state, "att_2", 1), ..any() }, &["att_1"]);

    let first = index.attempts(&any(), None, 3).unwrap();
    assert_eq!((&*first.items[0].title, first.items[0].running), ("Mend the FEED", true));
    let second = index.attempts(&any(), first.next.as_deref(), 3).unwrap();
    assert_eq!((&*second.items[0].attempt, second.next), ("att_1", None));

    let totals =
        Totals { attempts: 4, unfinished: 1, published: 1, refused: 1, failed: 0, with_denials: 2 };
    assert_eq!(index.totals(&any()).unwrap(), totals);
    let repos = index.repos().unwrap().into_iter().map(|repo| (repo.name, repo.attempts));
    assert_eq!(repos.collect::<Vec<_>>(), [("blog".into(), 2), ("shop.git".into(), 2)]);
    let names = [("id-blog".into(), "blog".into()), ("id-shop".into(), "shop.git".into())];
    assert_eq!(index.repo_names().unwrap(), names);
}

#[test]
fn text_in_a_filter_is_never_sql_a_pattern_or_a_path() {
    let state = three_attempts();
    let odd = "x' OR 1=1 --\0\x1b[2J";
    state.record("att_4", "shop", vec![denied(odd)], Outcome::NoChange);
    let index = state.index();
    assert_eq!(events(&index, &by_host(odd)), ["att_4:2"]);
    assert_eq!(events(&index, &by_host(&host_key(odd))), ["att_4:2"]);
    for text in ["%", "a_t_1", "' OR ''='", "*.%", "\"]", "../attempts/att_1"] {
        assert!(events(&index, &by_host(text)).is_empty());
        let (repo, words) = (Some(text.to_owned()), Some(text.to_owned()));
        assert!(attempts(&index, AttemptFilter { repo, ..AttemptFilter::default() }).is_empty());
        assert!(attempts(&index, AttemptFilter { text: words, ..Default::default() }).is_empty());
        assert!(index.find(text).unwrap().is_none());
    }
    assert!(index.find("att_1").unwrap().is_some());
}

#[test]
fn times_are_read_as_people_type_them() {
    let now: Timestamp = "2026-03-10T12:00:00Z".parse().unwrap();
    for (text, expected) in [
        ("90m", "2026-03-10T10:30:00Z"),
        ("7d", "2026-03-03T12:00:00Z"),
        ("2 hours ago", "2026-03-10T10:00:00Z"),
        (" 2026-03-01 ", "2026-03-01T00:00:00Z"),
        ("2026-03-01 09:30", "2026-03-01T09:30:00Z"),
        ("2026-03-01T09:30:00+02:00", "2026-03-01T07:30:00Z"),
    ] {
        assert_eq!(parse_time(text, now).unwrap().to_string(), expected);
    }
    for text in ["", "soon", "12", "2026-02-30", "99999y"] {
        assert!(parse_time(text, now).unwrap_err().to_string().contains("such as 90m"));
    }
}
