//! Turns a registry's absolute links to itself into links to the attempt's loopback.

use aho_corasick::{AhoCorasick, BuildError, MatchKind};
use url::{Position, Url};

/// Cargo would stop to ask for a token, although the broker adds one.
const CARGO_SETTING: &str = "\"auth-required\"";

pub(super) struct Links {
    searcher: AhoCorasick,
    replacements: Vec<String>,
}

impl Links {
    /// `local` is the scheme and authority inside the attempt. The path stays the same.
    pub(super) fn new(url: &Url, local: &str) -> Result<Self, BuildError> {
        let (base, written) =
            (url.path().trim_end_matches('/'), &url[Position::BeforeHost..Position::AfterPort]);
        let port = url.port_or_known_default().unwrap_or_default();
        let with_port = format!("{}:{port}", url.host_str().unwrap_or_default());
        let mut pairs = Vec::new();
        // A server behind a TLS proxy often writes `http`, and some JSON encoders escape slashes.
        for scheme in ["https", "http"] {
            for authority in [written, &with_port] {
                let pair = [format!("{scheme}://{authority}{base}"), format!("{local}{base}")];
                pairs.extend([pair.clone().map(|link| link.replace('/', "\\/")), pair]);
            }
        }
        for colon in [":", ": ", " : "] {
            pairs.push(["true", "false"].map(|value| format!("{CARGO_SETTING}{colon}{value}")));
        }
        let patterns = pairs.iter().map(|[pattern, _]| pattern);
        let searcher =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(patterns)?;
        Ok(Self { searcher, replacements: pairs.into_iter().map(|[_, local]| local).collect() })
    }

    /// Takes from `pending` all that further bytes cannot change, and returns it rewritten.
    pub(super) fn rewrite(&self, pending: &mut Vec<u8>, is_end: bool) -> Vec<u8> {
        let undecided = if is_end { 0 } else { self.searcher.max_pattern_len() };
        let settled = pending.len().saturating_sub(undecided);
        let (mut rewritten, mut done) = (Vec::with_capacity(pending.len()), 0);
        let continues = |byte: &u8| byte.is_ascii_alphanumeric() || b"-._~:@%".contains(byte);
        for found in self.searcher.find_iter(&pending).take_while(|found| found.start() < settled) {
            if !pending.get(found.end()).is_some_and(continues) {
                rewritten.extend(&pending[done..found.start()]);
                rewritten.extend(self.replacements[found.pattern()].as_bytes());
                done = found.end();
            }
        }
        let end = settled.max(done);
        rewritten.extend(&pending[done..end]);
        pending.drain(..end);
        rewritten
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_beneath_the_url_are_rewritten_wherever_the_text_is_split() {
        let links =
            Links::new(&"https://example.com/team/".parse().unwrap(), "http://local").unwrap();
        let kept =
            "https://example.com/teammate https://example.com/ https://example.com:8443/team/";
        let text = format!(
            r#"https://example.com/team/a {kept} "http://example.com:443/team" https:\/\/example.com\/team\/b {{"auth-required":true}} https://example.com/team"#
        );
        let expected = format!(
            r#"http://local/team/a {kept} "http://local/team" http:\/\/local\/team\/b {{"auth-required":false}} http://local/team"#
        );
        for size in 1..=text.len() {
            let (mut pending, mut rewritten) = (Vec::new(), Vec::new());
            for piece in text.as_bytes().chunks(size) {
                pending.extend(piece);
                rewritten.extend(links.rewrite(&mut pending, false));
            }
            rewritten.extend(links.rewrite(&mut pending, true));
            assert_eq!(String::from_utf8(rewritten).unwrap(), expected, "in pieces of {size}");
        }
    }
}
