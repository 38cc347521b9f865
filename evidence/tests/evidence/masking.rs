//! Live credentials, in every form and across every split.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use proptest::collection::vec;
use proptest::prelude::*;
use runnerd_evidence::*;

use crate::fixture::*;

#[test]
fn a_secret_outside_the_stated_lengths_is_refused_by_name() {
    let mut credentials = Credentials::default();
    assert_says(
        credentials.add("PIN", "1234567").unwrap_err(),
        "PIN has 7 bytes; it needs at least 8",
    );
    assert_says(credentials.add("BIG", [b'x'; 32769]).unwrap_err(), "at most 32768");
    assert!(credentials.is_empty());
    credentials.add("PIN", "12345678").unwrap();
    credentials.add("KEY", "abcdefgh").unwrap();
    assert_eq!(credentials.mask_text("12345678 abcdefgh 1234567"), "[masked] [masked] 1234567");
    assert_eq!(format!("{credentials:?}"), r#"Credentials(["PIN", "KEY"])"#);
}

#[test]
fn hex_and_url_forms_are_found_and_masked() {
    let credentials = credentials(SECRET);
    for form in [
        SECRET,
        &hex::encode(SECRET),
        &hex::encode_upper(SECRET),
        "s3cr3t%2FValue%2Bwith%20spaces%3F",
        "s3cr3t%2fValue%2bwith%20spaces%3f",
        "s3cr3t%2FValue%2Bwith+spaces%3F",
        "s3cr3t/Value%2Bwith%20spaces%3F",
    ] {
        assert_eq!(credentials.find(format!("<{form}>").as_bytes()), Some("TOKEN"), "{form}");
        assert_eq!(credentials.mask_text(&format!("<{form}>")), "<[masked]>");
    }
    assert_eq!(credentials.find(&SECRET.as_bytes()[1..]), None);
}

#[test]
fn a_secret_in_a_lowercased_host_name_is_masked() {
    assert_eq!(
        credentials("AbCdEfGh12").mask_text("abcdefgh12.example.test"),
        "[masked].example.test"
    );
}

#[test]
fn a_secret_of_several_lines_is_masked_in_a_patch_and_in_json() {
    let credentials = credentials("first line of it\nsecond \"line\"");
    assert_eq!(
        credentials.mask_text("+first line of it\r\n+second \"line\"\r\n"),
        "+[masked]\r\n+[masked]\r\n"
    );
    assert_eq!(
        credentials.mask_text(r#"{"k":"first line of it\nsecond \"line\""}"#),
        r#"{"k":"[masked]"}"#
    );
}

#[test]
fn a_long_secret_is_found_in_what_the_base64_command_prints() {
    let secret: String = (100..140).map(|number| number.to_string()).collect();
    let script = format!("echo {secret} | base64");
    let printed = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
    assert_eq!(printed[76], b'\n');
    assert_eq!(credentials(secret).find(&printed), Some("TOKEN"));
}

#[test]
fn secrets_that_overlap_leave_nothing_of_either() {
    let mut credentials = credentials("abcdefgh");
    credentials.add("OTHER", "efghijkl").unwrap();
    assert_eq!(credentials.mask_text("-abcdefghijkl-"), "-[masked]-");
}

#[test]
fn a_stream_holds_back_only_what_may_begin_a_secret() {
    let mut masker = Masker::new(credentials(SECRET));
    assert_eq!(masker.push(b"waiting... "), b"waiting... ");
    assert_eq!(masker.push(b"it is s3cr"), b"it is ");
    assert_eq!(masker.push(b"3t/Value+with spaces?"), b"[masked]");
    assert_eq!(masker.push(b" and s3"), b" and ");
    assert_eq!(masker.finish(), b"s3");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn base64_is_found_at_every_alignment(
        secret in vec(any::<u8>(), 8..30),
        before in vec(any::<u8>(), 0..6),
        after in vec(any::<u8>(), 0..6),
    ) {
        let credentials = credentials(&secret);
        for engine in [STANDARD, URL_SAFE] {
            let text = engine.encode([&before[..], &secret, &after].concat());
            prop_assert_eq!(credentials.find(text.as_bytes()), Some("TOKEN"));
            prop_assert_eq!(credentials.find(&credentials.mask(text.as_bytes())), None);
        }
    }

    /// Two letters make secrets overlap themselves and each other.
    #[test]
    fn a_stream_is_masked_as_the_whole_would_be(secrets in vec("[ab]{8,11}", 1..3), picks in vec((0..4usize, "[ab]{0,4}"), 0..12), size in 1..14usize) {
        let mut credentials = Credentials::default();
        secrets.iter().for_each(|secret| credentials.add("TOKEN", secret).unwrap());
        let text: String = picks.iter().flat_map(|(pick, filler)| [secrets.get(*pick).map_or("", String::as_str), filler]).collect();
        let mut masker = Masker::new(credentials.clone());
        let mut streamed: Vec<u8> = text.as_bytes().chunks(size).flat_map(|chunk| masker.push(chunk)).collect();
        streamed.extend(masker.finish());
        prop_assert_eq!(credentials.find(&streamed), None);
        prop_assert_eq!(streamed, credentials.mask(text.as_bytes()).into_owned());
    }
}

#[test]
fn a_token_is_found_however_a_json_encoder_escapes_it() {
    let mut credentials = Credentials::default();
    credentials.add("token", "abcd/efgh+ijkl=").unwrap();
    for text in [r"abcd\/efgh+ijkl=", r"abcd/efgh\u002Bijkl=", r"abcd/efgh+ijkl\u003d"] {
        assert_eq!(
            (credentials.find(text.as_bytes()), &*credentials.mask_text(text)),
            (Some("token"), "[masked]")
        );
    }
}
