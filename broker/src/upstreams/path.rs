//! Which paths lie beneath an upstream's URL, whatever server reads them.

use evidence::UpstreamRefusal;
use percent_encoding::percent_decode_str;

/// A chain of proxies may decode a path once at each step.
const MAX_DECODINGS: usize = 4;
/// With the forms that Unicode normalisation turns into them.
const SEPARATORS: [char; 5] = ['/', '\\', '\u{ff0f}', '\u{ff3c}', '\u{fe68}'];
const DOTS: [char; 6] = ['.', '\u{ff0e}', '\u{2024}', '\u{2025}', '\u{fe52}', '\u{fe30}'];

/// The path to send. `base` has no slash at its end.
pub(super) fn beneath(base: &str, path: &str) -> Result<String, UpstreamRefusal> {
    if may_have_dot_segment(path) {
        return Err(UpstreamRefusal::DotSegment);
    }
    match path.strip_prefix(base) {
        Some("") if !base.is_empty() => Ok(base.into()),
        // `$URL/simple` has two slashes if the URL ends in one.
        Some(rest) if rest.starts_with('/') => {
            Ok(format!("{base}/{}", rest.trim_start_matches('/')))
        }
        _ => Err(UpstreamRefusal::OutsidePath),
    }
}

fn may_have_dot_segment(path: &str) -> bool {
    let mut path = path.to_owned();
    for _ in 0..=MAX_DECODINGS {
        // `%u002e` is a dot to IIS, and an overlong UTF-8 sequence is one to some decoders.
        let is_code = |rest: &str| rest.bytes().take_while(u8::is_ascii_hexdigit).count() >= 4;
        let is_odd = path.to_ascii_lowercase().split("%u").skip(1).any(is_code)
            || path.contains(char::is_control);
        if is_odd || path.split(SEPARATORS).any(is_dots) {
            return true;
        }
        match percent_decode_str(&path).decode_utf8() {
            Ok(decoded) if decoded == path => return false,
            Ok(decoded) => path = decoded.into_owned(),
            Err(_) => return true,
        }
    }
    true
}

/// Servlet containers drop what follows `;`, and Windows drops spaces.
fn is_dots(segment: &str) -> bool {
    let name = segment.split([';', '?', '#']).next().unwrap_or_default().trim_matches([' ', '+']);
    !name.is_empty() && name.trim_matches(DOTS).trim().is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dot_segment_is_refused_however_it_is_spelled() {
        let spellings = "../x ./x a/.. %2e%2e/x %2E./x .%2e%2fx a%2f..%2fx %252e%252e/x ..;/x ..;a=b/x \
            a\\..\\x ..%5cx %c0%ae%c0%ae/x %u002e%u002e/x %ef%bc%8e%ef%bc%8e/x ..%20/x ..%00/x .%09./x \
            ..%3f/x %25%32%65%25%32%65/x %25252525252e%25252525252e/x";
        for rest in spellings.split_whitespace() {
            let path = format!("/team/{rest}");
            assert_eq!(beneath("/team", &path), Err(UpstreamRefusal::DotSegment), "{path}");
        }
    }

    #[test]
    fn only_whole_segments_beneath_the_base_pass() {
        for path in [
            "/team",
            "/team/",
            "/team/100%25up",
            "/team/@acme%2flib",
            "/team/a..b/.npmrc",
            "/team/c%2B%2B-1.0.tgz",
        ] {
            assert_eq!(beneath("/team", path).as_deref(), Ok(path));
        }
        assert_eq!(beneath("/team", "/team//simple/").as_deref(), Ok("/team/simple/"));
        assert_eq!(beneath("", "//example.com/").as_deref(), Ok("/example.com/"));
        for path in ["/teammate", "/", "/team%2fx", "/team;x/y", "/Team/x", "//team/x", "*", ""] {
            assert_eq!(beneath("/team", path), Err(UpstreamRefusal::OutsidePath), "{path}");
        }
    }
}
