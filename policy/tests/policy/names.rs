//! Host names, and how paths are shown.

use runnerd_policy::{Hostname, RepoPath, WireError};

use crate::assert_says;

#[test]
fn a_written_host_is_exact_or_gets_the_form_to_write() {
    assert_eq!(Hostname::parse("docs.example.com").unwrap().as_str(), "docs.example.com");
    let near = ["Docs.Example.com", "https://u@docs.example.com/a?b", "docs.example.com:443"];
    for text in near.into_iter().chain(["docs.example.com.", " docs.example.com"]) {
        assert_says(Hostname::parse(text).unwrap_err(), "write \"docs.example.com\"");
    }
    let far = [("*.example.com", "wildcard"), ("bücher.example", "xn--"), ("", "not a host name")];
    let addresses = ["203.0.113.1:443", "::1", "http://[::1]:80/"].map(|text| (text, "IP address"));
    for (text, expected) in far.into_iter().chain(addresses) {
        assert_says(Hostname::parse(text).unwrap_err(), expected);
    }
}

#[test]
fn a_sent_host_is_an_address_in_any_spelling_or_a_name_or_malformed() {
    assert_eq!(Hostname::from_wire("DOCS.Example.Test.").unwrap().as_str(), "docs.example.test");
    let v4 = ["127.0.0.1", "127.0.0.1.", "127.1", "2130706433", "0X7F000001", "0177.0.0.0x1"];
    for text in v4.into_iter().chain(["::1", "[::1]", "[::ffff:127.0.0.1]", "[fe80::1%25lo]"]) {
        assert_eq!(Hostname::from_wire(text), Err(WireError::AddressLiteral), "{text}");
    }
    let longest = format!("{0}.{0}.{0}.{1}", "a".repeat(63), "a".repeat(61));
    for text in ["1.2.3.test", "0xg", "_srv.example.test", &longest] {
        assert_eq!(Hostname::from_wire(text).unwrap().as_str(), text);
    }
    let long = [longest + "a", "a".repeat(64)];
    let odd = ["", ".", "a..b", "a.test..", "-a.test", "u@a.test", "a.test\0", "a:443", "\u{212a}"];
    for text in odd.into_iter().chain(long.iter().map(String::as_str)) {
        assert_eq!(Hostname::from_wire(text), Err(WireError::Malformed), "{text}");
    }
}

#[test]
fn deserializing_a_host_validates_it() {
    let host: Hostname = serde_json::from_str("\"a.test\"").unwrap();
    assert_eq!(serde_json::to_string(&host).unwrap(), "\"a.test\"");
    assert_says(serde_json::from_str::<Hostname>("\"A.test\"").unwrap_err(), "write \"a.test\"");
}

#[test]
fn a_path_shows_its_accents_and_escapes_what_could_deceive() {
    let show = |bytes: &[u8]| RepoPath::new(bytes).to_string();
    assert_eq!(show("café/e\u{301} 'x' 日本".as_bytes()), "café/e\u{301} 'x' 日本");
    assert_eq!(show("a\n\u{1b}\u{9b}\u{202e}\\n".as_bytes()), r"a\n\u{1b}\u{9b}\u{202e}\\n");
    assert_eq!(show(b"caf\xe9"), r"caf\xe9");
}
