//! The runner's keys, and encryption at rest.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use runnerd_evidence::*;
use tempfile::TempDir;

use crate::fixture::*;

fn key() -> DataKey {
    DataKey::from_bytes(&[7; 32])
}

#[test]
fn racing_first_uses_agree_on_private_keys() {
    let root = TempDir::new().unwrap();
    let dir = root.path().join("keys");
    let all = std::thread::scope(|scope| {
        [(); 8]
            .map(|()| scope.spawn(|| Keys::open(&dir).unwrap()))
            .map(|thread| thread.join().unwrap())
    });
    assert_eq!(all.iter().map(Keys::key_id).collect::<BTreeSet<_>>().len(), 1);
    let sealed = all[0].data_key().seal("x", b"plain").unwrap();
    assert!(all.iter().all(|keys| keys.data_key().open("x", &sealed).is_ok()));
    let modes = ["", "signing.pem", "data.key"]
        .map(|name| fs::metadata(dir.join(name)).unwrap().permissions().mode() & 0o777);
    assert_eq!(modes, [0o700, 0o600, 0o600]);
}

#[test]
fn a_damaged_key_is_an_error_and_is_not_replaced() {
    let runner = Runner::new();
    fs::write(runner.path("keys/data.key"), "short").unwrap();
    assert_says(
        Keys::open(&runner.path("keys")).unwrap_err(),
        "data.key as a key: it must hold exactly 32 bytes",
    );
    assert_eq!(fs::read(runner.path("keys/data.key")).unwrap(), b"short");
}

#[test]
fn old_evidence_verifies_after_rotations_even_by_a_stale_handle() {
    let mut runner = Runner::new();
    let (before, mut stale) = (runner.public_keys(), runner.keys.clone());
    runner.keys.rotate().unwrap();
    runner.publish();
    let signer = runner.keys.key_id();
    assert_says(verify(runner.export().path(), &before).unwrap_err(), "not among the given keys");
    stale.rotate().unwrap();
    runner.keys = Keys::open(&runner.path("keys")).unwrap();
    assert_ne!(runner.keys.key_id(), signer);
    assert_eq!(runner.verified().key_id, signer);
}

#[test]
fn a_key_file_is_read_as_people_save_it() {
    let (runner, other) = (Runner::new(), Runner::new());
    runner.publish();
    let pem = format!(
        "\u{feff}{}\n# second host\n{}",
        other.keys.public_pem().unwrap(),
        runner.keys.public_pem().unwrap()
    );
    let keys = PublicKeys::from_pem(&pem.replace('\n', " \r\n    ")).unwrap();
    assert_eq!(verify(runner.export().path(), &keys).unwrap().key_id, runner.keys.key_id());

    let private = fs::read_to_string(runner.path("keys/signing.pem")).unwrap();
    assert_says(PublicKeys::from_pem(&private).unwrap_err(), "save the output of `runnerd key`");
    assert_says(PublicKeys::from_pem(&pem[..pem.len() - 10]).unwrap_err(), "PEM block 2");
}

#[test]
fn a_sealed_value_opens_only_unchanged_in_its_context_with_its_key() {
    let sealed = key().seal("memory/one", b"remember this").unwrap();
    assert_eq!(key().open("memory/one", &sealed).unwrap(), b"remember this");
    assert_ne!(key().seal("memory/one", b"remember this").unwrap()[29..], sealed[29..]);
    assert_says(key().open("memory/two", &sealed).unwrap_err(), "cannot decrypt memory/two");
    assert!(DataKey::from_bytes(&[8; 32]).open("memory/one", &sealed).is_err());
    for index in 0..sealed.len() {
        let mut changed = sealed.clone();
        changed[index] ^= 1;
        assert!(key().open("memory/one", &changed).is_err());
        assert!(key().open("memory/one", &sealed[..index]).is_err());
    }
    let newer = [&sealed[..4], &[2], &sealed[5..]].concat();
    assert_says(
        key().open("memory/one", &newer).unwrap_err(),
        "version 2, which this runnerd cannot read",
    );
}

#[test]
fn a_stream_cut_anywhere_gives_its_whole_frames() {
    let mut sealer = key().seal_stream("output");
    let frames = [b"one ", b"two ", b"six "].map(|text| sealer.seal(text).unwrap());
    let sealed = frames.concat();
    for cut in 0..=sealed.len() {
        let whole = (1..=3).filter(|&count| frames[..count].concat().len() <= cut).count();
        let expected = &b"one two six "[..whole * 4];
        assert_eq!(key().open_stream("output", &sealed[..cut]).unwrap(), expected);
    }
    let zeroed = [&sealed[..sealed.len() - 10], &[0; 100]].concat();
    assert_eq!(key().open_stream("output", &zeroed).unwrap(), b"one two ");
    let reordered = [&frames[0][..], &frames[2], &frames[1]].concat();
    assert!(key().open_stream("output", &reordered).is_err());
    assert!(key().open_stream("elsewhere", &sealed).is_err());
}
