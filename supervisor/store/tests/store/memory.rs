use runnerd_store::{Error, Memory};
use serde_json::json;

use crate::place::{Place, repo};

both! {
    memory_survives_encrypted_and_stays_with_its_repository,
    overlapping_attempts_lose_none_of_each_others_keys,
    memory_of_the_largest_size_is_kept_and_a_merge_past_it_is_refused,
}

pub(crate) fn memory(value: serde_json::Value) -> Memory {
    Memory::parse(value.to_string().as_bytes(), |_| false).unwrap()
}

fn memory_survives_encrypted_and_stays_with_its_repository(place: &Place) {
    let (store, app, empty) = (place.open(), repo("app"), Memory::default());
    let notes = memory(json!({ "b": "private words", "a": "1" }));
    let info = store.memories().write(&app, &empty, &notes, "att_1").unwrap().unwrap();
    assert_eq!(store.memories().write(&app, &notes, &notes, "att_2").unwrap(), None);

    let later = place.open();
    assert_eq!(
        later.memories().get(&app.id).unwrap().to_json(),
        r#"{"a":"1","b":"private words"}"#
    );
    assert_eq!(later.memories().get(&repo("other").id).unwrap(), empty);
    assert_eq!(later.repos().unwrap(), std::slice::from_ref(&app));
    assert!(place.holds(&info.digest) && !place.holds("private words"));

    later.memories().edit(&app, &notes, &memory(json!({ "a": "2" })), "root").unwrap();
    assert!(later.memories().delete(&app.id, "root").unwrap());
    assert!(!later.memories().delete(&app.id, "root").unwrap());
    assert_eq!(later.repos().unwrap(), []);
    assert_eq!(
        place.audited(),
        ["att_1 memory_written", "root memory_edited", "root memory_deleted"]
    );
    assert!(later.memories().write(&app, &empty, &notes, "att_3").unwrap().is_some());
}

fn overlapping_attempts_lose_none_of_each_others_keys(place: &Place) {
    let (store, app) = (place.open(), repo("app"));
    let given = memory(json!({ "stale": "x" }));
    store.memories().write(&app, &Memory::default(), &given, "first").unwrap();
    std::thread::scope(|scope| {
        for n in 0..8 {
            let (store, app, given) = (place.open(), &app, &given);
            scope.spawn(move || {
                store
                    .memories()
                    .write(app, given, &memory(json!({ n.to_string(): "y" })), "att")
                    .unwrap()
            });
        }
    });
    let keys: String = store.memories().get(&app.id).unwrap().entries().keys().cloned().collect();
    assert_eq!(keys, "01234567");
}

fn memory_of_the_largest_size_is_kept_and_a_merge_past_it_is_refused(place: &Place) {
    let (store, app, empty) = (place.open(), repo("app"), Memory::default());
    let full = memory(json!({ "a": "x".repeat(Memory::MAX_BYTES - 8) }));
    store.memories().write(&app, &empty, &full, "att").unwrap();
    let more = store.memories().write(&app, &empty, &memory(json!({ "b": "" })), "att");
    assert!(matches!(more, Err(Error::Invalid(_))), "{more:?}");
    assert_eq!(store.memories().get(&app.id).unwrap(), full);
}

#[test]
fn a_bad_document_is_refused_without_quoting_it() {
    let parse = |text: &str| Memory::parse(text.as_bytes(), |bytes| bytes == b"hunter22");
    assert_eq!(parse("\u{feff}{ \"a\": \"b\" }\r\n").unwrap().to_json(), r#"{"a":"b"}"#);
    for (text, reason) in [
        (r#""hunter22""#, "not a JSON object"),
        (r#"{"hunter22": 1}"#, "not a string"),
        (r#"{"a": "", "a": "hunter22"}"#, "twice"),
        (r#"{"a": "\u0068unter22"}"#, "live credential"),
        (&" ".repeat(Memory::MAX_BYTES + 1), "256 KiB"),
    ] {
        let error = parse(text).unwrap_err().to_string();
        assert!(error.contains(reason) && !error.contains("hunter22"), "{error}");
    }
}
