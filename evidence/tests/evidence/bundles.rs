//! Whatever is done to a bundle, `verify` fails and says why.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ed25519_dalek::pkcs8::DecodePrivateKey;
use ed25519_dalek::{Signer, SigningKey};
use runnerd_evidence::*;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::fixture::*;

const FILES: [&str; 6] = [
    "change.patch",
    "events.jsonl",
    "output.log",
    "receipt.dsse.json",
    "receipt.json",
    "trace.jsonl",
];

struct Bundle {
    runner: Runner,
    dir: TempDir,
    keys: PublicKeys,
}

impl Bundle {
    fn new() -> Self {
        let runner = Runner::new();
        runner.publish();
        let bundle = Self { dir: runner.export(), keys: runner.public_keys(), runner };
        verify(bundle.dir.path(), &bundle.keys).unwrap();
        bundle
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    #[track_caller]
    fn complaint(&self) -> String {
        verify(self.dir.path(), &self.keys).unwrap_err().to_string()
    }

    /// The complaint about a change to one file, which is then put back.
    #[track_caller]
    fn with(&self, name: &str, change: impl FnOnce(&mut Vec<u8>)) -> String {
        let original = fs::read(self.path(name)).unwrap();
        edit(&self.path(name), change);
        let complaint = self.complaint();
        fs::write(self.path(name), original).unwrap();
        complaint
    }

    fn lines(&self) -> Vec<String> {
        fs::read_to_string(self.path("events.jsonl"))
            .unwrap()
            .split_inclusive('\n')
            .map(String::from)
            .collect()
    }

    #[track_caller]
    fn with_lines(&self, change: impl FnOnce(&mut Vec<String>)) -> String {
        let mut lines = self.lines();
        change(&mut lines);
        self.with("events.jsonl", |bytes| *bytes = lines.concat().into_bytes())
    }

    /// Signs a changed statement with the runner's own key, as a faulty runner would.
    fn sign_again(&self, change: impl FnOnce(&mut Value)) {
        let path = self.path("receipt.dsse.json");
        let mut envelope: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        let payload = STANDARD.decode(envelope["payload"].as_str().unwrap()).unwrap();
        let mut statement: Value = serde_json::from_slice(&payload).unwrap();
        change(&mut statement);
        let payload = statement.to_string();
        let key = SigningKey::from_pkcs8_pem(
            &fs::read_to_string(self.runner.path("keys/signing.pem")).unwrap(),
        )
        .unwrap();
        let signed = format!("DSSEv1 28 application/vnd.in-toto+json {} {payload}", payload.len());
        envelope["payload"] = json!(STANDARD.encode(payload));
        envelope["signatures"][0]["sig"] =
            json!(STANDARD.encode(key.sign(signed.as_bytes()).to_bytes()));
        fs::write(path, format!("{envelope}\n")).unwrap();
    }
}

#[test]
fn the_statement_binds_the_attempt_and_every_file() {
    let bundle = Bundle::new();
    let statement = verify(bundle.dir.path(), &bundle.keys).unwrap().statement;
    for name in FILES.into_iter().filter(|name| *name != "receipt.dsse.json") {
        let digest = hex::encode(Sha256::digest(fs::read(bundle.path(name)).unwrap()));
        assert_eq!(statement.digest_of(name), Some(&*digest));
    }
    let predicate = statement.predicate;
    assert_eq!(
        (predicate.base_commit.as_deref(), predicate.published_commit.as_deref()),
        (Some(BASE), Some(COMMIT))
    );
    assert_eq!(predicate.policy_digest.unwrap(), format!("sha256:{}", "a".repeat(64)));
    assert_eq!(
        (predicate.verdict, predicate.log.events),
        (Some(GateVerdict::Passed), bundle.lines().len() as u64)
    );
}

#[test]
fn changing_any_event_names_it() {
    let bundle = Bundle::new();
    for index in 0..bundle.lines().len() {
        let changed =
            bundle.with_lines(|lines| lines[index] = lines[index].replacen("att_1", "att_2", 1));
        assert_says(changed, &format!("event {} was altered", index + 1));
        let broken = bundle.with_lines(|lines| lines[index] = "not JSON\n".into());
        assert_says(broken, &format!("event {} is malformed", index + 1));
    }
}

#[test]
fn dropping_or_reordering_any_event_names_it() {
    let bundle = Bundle::new();
    for index in 0..bundle.lines().len() - 1 {
        let words = format!("event {} is missing or out of order", index + 1);
        assert_says(bundle.with_lines(|lines| drop(lines.remove(index))), &words);
        assert_says(bundle.with_lines(|lines| lines.swap(index, index + 1)), &words);
    }
}

#[test]
fn cutting_the_log_short_anywhere_is_named() {
    let bundle = Bundle::new();
    for kept in 0..bundle.lines().len() {
        assert_says(
            bundle.with_lines(|lines| lines.truncate(kept)),
            &format!("cut short: it has {kept} whole events"),
        );
    }
    assert_says(bundle.with("events.jsonl", |bytes| bytes.truncate(bytes.len() - 1)), "cut short");
}

#[test]
fn appending_is_named_even_with_a_correct_chain() {
    let bundle = Bundle::new();
    let words = format!("goes on after event {}", bundle.lines().len());
    assert_says(bundle.with("events.jsonl", |bytes| bytes.push(b' ')), &words);
    let mut log = Log::reopen(&bundle.path("events.jsonl"), ATTEMPT).unwrap();
    log.append(ATTEMPT, [notice("added")], &Credentials::default()).unwrap();
    assert_says(bundle.complaint(), &words);
}

#[test]
fn a_chain_rebuilt_without_a_denial_is_named() {
    let bundle = Bundle::new();
    let events = bundle.runner.dir.events().unwrap().map(|record| record.unwrap().event);
    let hidden = denied("other.example.test", Reason::NotAllowed);
    let events = events.map(|event| if event == hidden { notice("fine") } else { event });
    fs::remove_file(bundle.path("events.jsonl")).unwrap();
    Log::create(&bundle.path("events.jsonl"))
        .unwrap()
        .append(ATTEMPT, events, &Credentials::default())
        .unwrap();
    assert_says(bundle.complaint(), "the chain was rebuilt");
}

#[test]
fn altering_removing_or_linking_any_file_names_it() {
    let bundle = Bundle::new();
    for name in FILES {
        assert_says(bundle.with(name, |bytes| bytes.push(b'\n')), name);
        assert_says(bundle.with(name, |bytes| bytes[1] ^= 1), name);
        assert_says(bundle.with(name, Vec::clear), name);
        let aside = bundle.runner.path(name);
        fs::rename(bundle.path(name), &aside).unwrap();
        assert_says(bundle.complaint(), &format!("{name} is missing"));
        std::os::unix::fs::symlink(&aside, bundle.path(name)).unwrap();
        assert_says(bundle.complaint(), &format!("{name} is not a regular file"));
        fs::rename(&aside, bundle.path(name)).unwrap();
    }
    fs::write(bundle.path("note\x1b[2J"), "").unwrap();
    assert_says(bundle.complaint(), r"note\u{1b}[2J is in the bundle but was not signed");
}

#[test]
fn no_part_of_the_envelope_can_change() {
    let bundle = Bundle::new();
    let length = fs::read(bundle.path("receipt.dsse.json")).unwrap().len();
    for index in (0..length - 260).step_by(97).chain((length - 260..length).step_by(5)) {
        assert_says(
            bundle.with("receipt.dsse.json", |bytes| bytes[index] ^= 1),
            "receipt.dsse.json",
        );
    }
}

#[test]
fn a_signed_receipt_must_still_follow_from_the_events() {
    let bundle = Bundle::new();
    replace_in(&bundle.path("receipt.json"), r#""lines_changed": 16"#, r#""lines_changed": 1"#);
    let digest = hex::encode(Sha256::digest(fs::read(bundle.path("receipt.json")).unwrap()));
    bundle.sign_again(|statement| statement["subject"][3]["digest"]["sha256"] = json!(digest));
    assert_says(bundle.complaint(), "`change` in receipt.json does not follow from the events");
}

#[test]
fn a_signed_statement_must_still_follow_from_the_events() {
    let bundle = Bundle::new();
    bundle.sign_again(|statement| statement["predicate"]["published_commit"] = json!(BASE));
    assert_says(bundle.complaint(), "`published_commit` in the statement does not follow");
    bundle.sign_again(|statement| statement["predicate"] = json!({"schema": 2}));
    assert_says(bundle.complaint(), "upgrade runnerd");
}

const SECURESYSTEMSLIB: &str = "
import json, sys
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey
envelope = Envelope.from_dict(json.load(open(sys.argv[1])))
envelope.verify([SSlibKey.from_crypto(load_pem_public_key(sys.argv[2].encode()))], 1)
print(envelope.payload_type, json.loads(envelope.payload)['_type'])
";

#[test]
fn an_independent_dsse_implementation_accepts_the_envelope_and_no_other() {
    let bundle = Bundle::new();
    let python = Path::new(env!("CARGO_MANIFEST_DIR")).join("../.tools/python/bin/python");
    let check = || {
        let mut command = Command::new(&python);
        command.args(["-c", SECURESYSTEMSLIB]).arg(bundle.path("receipt.dsse.json"));
        let output = command
            .arg(bundle.runner.keys.public_pem().unwrap())
            .output()
            .expect("run scripts/prepare");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_eq!(check(), "application/vnd.in-toto+json https://in-toto.io/Statement/v1\n");
    replace_in(&bundle.path("receipt.dsse.json"), r#""payload":"e"#, r#""payload":"f"#);
    assert_says(check(), "VerificationError");
}

#[test]
fn only_the_commit_that_passed_the_gate_is_proved() {
    let verified = Bundle::new().runner.verified();
    verified.check_commit(COMMIT).unwrap();
    for other in [BASE, &COMMIT[..12]] {
        assert_says(verified.check_commit(other).unwrap_err(), &format!("which is {COMMIT}"));
    }
    let runner = Runner::new();
    let mut recorder = runner.start();
    recorder.append(verdict(vec![violation("notes.txt", "outside")])).unwrap();
    recorder.finish(Outcome::Refused, None).unwrap();
    assert_says(runner.verified().check_commit(COMMIT).unwrap_err(), "its outcome is refused");
}

#[test]
fn an_attempt_verifies_in_place_until_any_stored_file_changes() {
    let runner = Runner::new();
    let check = |dir: &AttemptDir| dir.verify(runner.keys.data_key(), &runner.public_keys());
    let mut recorder = runner.start();
    assert_says(check(&runner.dir).unwrap_err(), "still running");
    recorder.write_output(b"2 tests passed\n").unwrap();
    recorder.write_patch(PATCH).unwrap();
    drop(recorder);
    assert_says(check(&runner.dir).unwrap_err(), "has not finished");
    let receipt = runner.reopen().finish_interrupted().unwrap();
    assert_eq!(check(&runner.dir).unwrap().receipt, receipt);

    let stored = fs::read_dir(runner.dir.path()).unwrap().map(|entry| entry.unwrap().path());
    let stored: Vec<_> = stored.collect();
    assert_eq!(stored.len(), 5);
    for path in stored {
        let name = path.file_name().unwrap().to_str().unwrap().trim_end_matches(".enc");
        let original = fs::read(&path).unwrap();
        edit(&path, |bytes| bytes.truncate(bytes.len() - 2));
        assert_says(check(&runner.dir).unwrap_err(), name);
        fs::write(&path, original).unwrap();
    }
    let renamed = AttemptDir::new(runner.dir.path(), "att_2");
    assert_says(check(&renamed).unwrap_err(), "about another attempt, att_1");
}
