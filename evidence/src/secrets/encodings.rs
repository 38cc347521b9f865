//! The forms in which a secret turns up.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

const UNRESERVED: AsciiSet = NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Encoders disagree on what to leave alone: RFC 3986, Python's `quote`, JavaScript's
/// `encodeURIComponent`, and HTML forms.
static URL_DIALECTS: [AsciiSet; 4] = [
    UNRESERVED,
    UNRESERVED.remove(b'/'),
    UNRESERVED.remove(b'!').remove(b'\'').remove(b'(').remove(b')').remove(b'*'),
    UNRESERVED.add(b'~').remove(b'*'),
];
/// The columns at which `openssl base64` and `base64` break lines.
const BASE64_WIDTHS: [usize; 2] = [64, 76];

pub(super) fn encodings(value: &[u8]) -> BTreeSet<Vec<u8>> {
    let mut forms = vec![hex::encode(value), hex::encode_upper(value)];
    for engine in [&STANDARD_NO_PAD, &URL_SAFE_NO_PAD] {
        forms.extend((0..3).map(|offset| base64_core(engine, value, offset)));
    }
    for dialect in &URL_DIALECTS {
        let upper = percent_encode(value, dialect).to_string();
        for form in [lowercase_escapes(&upper), upper] {
            forms.extend([form.replace("%20", "+"), form]);
        }
    }
    if let Ok(text) = str::from_utf8(value) {
        let quoted = serde_json::Value::from(text).to_string();
        let json = &quoted[1..quoted.len() - 1];
        // What PHP, .NET and Gson also escape, of the characters of base64.
        let more = [('/', "\\/"), ('+', "\\u002B"), ('=', "\\u003d")];
        forms.extend(more.map(|(plain, escaped)| json.replace(plain, escaped)));
        forms.push(json.to_owned());
    }
    let base64 = base64_core(&STANDARD_NO_PAD, value, 0);
    let wrapped =
        BASE64_WIDTHS.map(|width| base64.as_bytes().chunks(width).collect::<Vec<_>>().join(&b'\n'));
    forms.into_iter().map(String::into_bytes).chain(wrapped).chain([value.to_vec()]).collect()
}

/// The characters that depend on `value` alone when `offset` other bytes come before it.
fn base64_core(engine: &GeneralPurpose, value: &[u8], offset: usize) -> String {
    let shifted = [&[0; 2][..offset], value].concat();
    engine.encode(&shifted)[(offset * 8).div_ceil(6)..shifted.len() * 8 / 6].to_owned()
}

fn lowercase_escapes(encoded: &str) -> String {
    let mut lower = encoded.to_owned();
    for (index, _) in encoded.match_indices('%') {
        lower[index..index + 3].make_ascii_lowercase();
    }
    lower
}
