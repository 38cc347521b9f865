//! A stranger's bundle. The input is tried as its envelope, as its log, and as events that are signed.
#![no_main]

use std::fs;

use evidence::{AttemptDir, Credentials, Event, Keys, Outcome, PublicKeys, Recorder, verify};
use runnerd_fuzz::is_inert;

runnerd_fuzz::target!(accepts);

fn accepts(input: &[u8]) -> bool {
    let root = tempfile::tempdir_in("/dev/shm").unwrap();
    let keys = Keys::open(&root.path().join("keys")).unwrap();
    let public = PublicKeys::from_pem(&keys.public_pem().unwrap()).unwrap();
    let dir = AttemptDir::new(root.path().join("attempt"), "att_1");

    let mut recorder = Recorder::create(&dir, &keys, Credentials::default(), 0).unwrap();
    let lines = input.split(|&byte| byte == b'\n');
    let events: Vec<Event> = lines.flat_map(serde_json::from_slice).collect();
    let is_known = |event: &Event| !matches!(event, Event::Started(it) if it.schema > 1);
    let records = recorder.append_all(events.into_iter().filter(is_known)).unwrap();
    let receipt = recorder.finish(Outcome::Failed, None).unwrap();
    assert!(records.iter().all(|record| is_inert(&record.to_line())));
    assert!(is_inert(&receipt.to_terminal(false)) && is_inert(&receipt.to_markdown()));
    let bundle = root.path().join("bundle");
    fs::create_dir(&bundle).unwrap();
    for (name, bytes) in dir.bundle(keys.data_key()).unwrap() {
        fs::write(bundle.join(name), bytes).unwrap();
    }
    assert_eq!(verify(&bundle, &public).unwrap().receipt, receipt);

    for name in ["events.jsonl", "receipt.dsse.json"] {
        let signed = fs::read(bundle.join(name)).unwrap();
        fs::write(bundle.join(name), input).unwrap();
        assert!(is_inert(&verify(&bundle, &public).unwrap_err().to_string()));
        fs::write(bundle.join(name), signed).unwrap();
    }
    !records.is_empty() || input.starts_with(b"{\"payload\"")
}
