use jiff::Timestamp;
use runnerd_store::{Draft, Error, Evidence, Kind, Source, Status, Suggested};

use crate::place::{Place, repo};

both! {
    only_a_person_holds_a_claim_and_each_step_is_audited,
    recall_ranks_by_text_and_by_anchors,
    a_full_repository_takes_no_more_and_briefs_within_its_limits,
    claims_added_at_once_all_stand,
}

pub(crate) fn draft(statement: &str, anchors: &[&str]) -> Draft {
    let anchors = anchors.iter().map(|&anchor| anchor.into()).collect();
    Draft {
        kind: Kind::Fact,
        statement: statement.into(),
        scope: String::new(),
        anchors,
        evidence: Vec::new(),
    }
}

fn only_a_person_holds_a_claim_and_each_step_is_audited(place: &Place) {
    let (store, app) = (place.open(), repo("app"));
    let suggest =
        |text| store.claims().suggest(&app, &draft(text, &[]), "att", |text| text == b"hunter22");
    let recalled = || store.claims().recall(&app.id, "tabs", &[]).unwrap().0.len();
    let Suggested::New(claim) = suggest("Use tabs.").unwrap() else { panic!("not stored") };
    assert!(suggest("hunter22").is_err());
    assert_eq!((recalled(), store.claims().briefing(&app.id, "tabs").unwrap()), (0, None));
    store.claims().hold(&app.id, claim.id, "root").unwrap();
    assert_eq!(recalled(), 1);
    assert!(matches!(store.claims().get(&repo("other").id, claim.id), Err(Error::NotFound(_))));
    assert!(matches!(
        store.claims().add(&app, &draft("use  TABS", &[]), "root"),
        Err(Error::Conflict(_))
    ));

    let edited = store.claims().edit(&app.id, claim.id, &draft("Never tabs", &[]), "root").unwrap();
    assert_eq!(
        (edited.status, place.open().claims().list(&app.id, None).unwrap()),
        (Status::Held, vec![edited])
    );
    assert!(place.holds("Never tabs"));
    store.claims().retire(&app.id, claim.id, "root").unwrap();
    assert_eq!(recalled(), 0);
    store.claims().delete(&app.id, claim.id, "root").unwrap();
    assert_eq!(suggest("Use tabs.").unwrap(), Suggested::Repeat);
    assert_ne!(store.claims().add(&app, &draft("Use tabs.", &[]), "root").unwrap().id, claim.id);
    let steps =
        ["att suggested", "root held", "root edited", "root retired", "root deleted", "root added"];
    assert_eq!(place.audited(), steps);
}

fn recall_ranks_by_text_and_by_anchors(place: &Place) {
    let (store, app) = (place.open(), repo("app"));
    let mut quoted = draft("Migrations are never edited", &["db/migrations"]);
    quoted.evidence.push(Evidence {
        source: Source::Quote,
        text: "Add one".into(),
        date: Timestamp::UNIX_EPOCH,
    });
    let others = [
        draft("Logs are JSON", &["src/log.rs", "docs"]),
        draft("No unsafe", &["src"]),
        draft("Prices are cents", &["src2"]),
    ];
    for claim in others.iter().chain([&quoted]) {
        store.claims().add(&app, claim, "root").unwrap();
    }
    let ids = |query, paths: &[&str]| -> Vec<_> {
        let paths: Vec<_> = paths.iter().map(|&path| path.to_owned()).collect();
        store
            .claims()
            .recall(&app.id, query, &paths)
            .unwrap()
            .0
            .iter()
            .map(|claim| claim.id)
            .collect()
    };
    assert_eq!(ids("editing a \"migration\" NEAR(", &[]), [4]);
    assert_eq!(ids("", &["/repo/src/log.rs"]), [2, 1]);
    assert_eq!(ids("json", &["src/log.rs"]), [1, 2]);
    assert_eq!(ids("are", &["."]).len(), 3);
    assert!(
        store
            .claims()
            .recall(&app.id, "migration", &[])
            .unwrap()
            .to_string()
            .contains("quote, 1970-01-01: Add one")
    );
}

fn a_full_repository_takes_no_more_and_briefs_within_its_limits(place: &Place) {
    let (store, app) = (place.open(), repo("app"));
    store.claims().suggest(&app, &draft("A suggestion", &[]), "att", |_| false).unwrap();
    for n in 0..500 {
        store
            .claims()
            .add(&app, &draft(&format!("{n} {}", "long ".repeat(n % 2 * 399)), &[]), "root")
            .unwrap();
    }
    assert!(matches!(
        store.claims().add(&app, &draft("One more", &[]), "root"),
        Err(Error::Conflict(_))
    ));
    assert_eq!(store.claims().list(&app.id, Some(Status::Held)).unwrap().len(), 500);
    let briefing = store.claims().briefing(&app.id, "A task").unwrap().unwrap();
    assert!(briefing.chars().count() <= 4000);
    assert_eq!(briefing.lines().filter(|line| line.starts_with("- [fact, 20")).count(), 12);
}

fn claims_added_at_once_all_stand(place: &Place) {
    std::thread::scope(|scope| {
        for n in 0..8 {
            let store = place.open();
            scope.spawn(move || {
                store
                    .claims()
                    .add(&repo("app"), &draft(&format!("Claim {n}"), &[]), "root")
                    .unwrap()
            });
        }
    });
    let ids: Vec<_> = place
        .open()
        .claims()
        .list(&repo("app").id, None)
        .unwrap()
        .iter()
        .map(|claim| claim.id)
        .collect();
    assert_eq!(ids, [8, 7, 6, 5, 4, 3, 2, 1]);
}

#[test]
fn each_limit_admits_its_edge_and_refuses_one_more() {
    let place = Place::sqlite();
    let store = place.open();
    let quote =
        |n| vec![Evidence { source: Source::Quote, text: "é".repeat(n), date: Timestamp::now() }];
    let sized: [(usize, &dyn Fn(usize) -> Draft); 4] = [
        (2000, &|n| draft(&"é".repeat(n), &[])),
        (500, &|n| Draft { scope: "é".repeat(n), ..draft("scope", &[]) }),
        (600, &|n| Draft { evidence: quote(n), ..draft("quote", &[]) }),
        (32, &|n| Draft {
            anchors: (0..n).map(|n| n.to_string()).collect(),
            ..draft("anchors", &[])
        }),
    ];
    for (limit, sized) in sized {
        let error = store.claims().add(&repo("app"), &sized(limit + 1), "root").unwrap_err();
        assert!(error.to_string().contains(&format!("the limit is {limit}")), "{error}");
        store.claims().add(&repo("app"), &sized(limit), "root").unwrap();
    }
}
