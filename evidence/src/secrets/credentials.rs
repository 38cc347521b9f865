//! The secrets that are live in one attempt.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::encodings::encodings;

/// What stands in place of a secret.
pub const MASK: &str = "[masked]";

#[derive(Debug, thiserror::Error)]
pub enum CredentialError {
    #[error(
        "secret {name} has {length} bytes; it needs at least {}, or ordinary text would be taken \
         for it. Use a longer value, or pass it as a plain variable",
        Credentials::MIN_BYTES
    )]
    TooShort { name: String, length: usize },
    #[error("secret {name} has {length} bytes; at most {} are allowed", Credentials::MAX_BYTES)]
    TooLong { name: String, length: usize },
    #[error("cannot search for secret {name}: {cause}")]
    Unsearchable { name: String, cause: aho_corasick::BuildError },
}

/// A set of named secrets. Clones are cheap and do not see later additions.
#[derive(Clone, Default)]
pub struct Credentials(Option<Arc<Set>>);

struct Set {
    patterns: Vec<(String, Vec<u8>)>,
    /// What is masked, in lower case and sorted.
    needles: Vec<Vec<u8>>,
    longest: usize,
    searcher: AhoCorasick,
}

impl Credentials {
    pub const MIN_BYTES: usize = 8;
    pub const MAX_BYTES: usize = 32 << 10;

    pub fn add(&mut self, name: &str, value: impl AsRef<[u8]>) -> Result<(), CredentialError> {
        let (name, value) = (name.to_owned(), value.as_ref());
        let length = value.len();
        if length < Self::MIN_BYTES {
            return Err(CredentialError::TooShort { name, length });
        }
        if length > Self::MAX_BYTES {
            return Err(CredentialError::TooLong { name, length });
        }
        let mut patterns = self.0.as_ref().map(|set| set.patterns.clone()).unwrap_or_default();
        patterns.extend(encodings(value).into_iter().map(|form| (name.clone(), form)));
        let set =
            Set::new(patterns).map_err(|cause| CredentialError::Unsearchable { name, cause })?;
        self.0 = Some(Arc::new(set));
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Each byte string that gives a secret away, with the secret's name: the value itself, and its
    /// base64 (at any alignment), hex, URL and JSON encodings.
    pub fn patterns(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let patterns = self.0.iter().flat_map(|set| &set.patterns);
        patterns.map(|(name, form)| (name.as_str(), form.as_slice()))
    }

    /// The name of a secret that `bytes` holds in one of its [`Self::patterns`].
    pub fn find(&self, bytes: &[u8]) -> Option<&str> {
        self.0.as_ref()?.searcher.find_overlapping_iter(bytes).find_map(|found| {
            let (name, _) = self.patterns().find(|(_, form)| *form == &bytes[found.range()])?;
            Some(name)
        })
    }

    /// Replaces every pattern with [`MASK`]. It ignores letter case, since host names lose theirs,
    /// and also masks single lines of a longer secret, since a patch puts a sign before each.
    pub fn mask<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let spans = self.spans(bytes);
        if spans.is_empty() {
            return Cow::Borrowed(bytes);
        }
        Cow::Owned(replace(bytes, &spans, 0, bytes.len()).0)
    }

    pub fn mask_text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.mask(text.as_bytes()) {
            Cow::Borrowed(_) => Cow::Borrowed(text),
            Cow::Owned(masked) => Cow::Owned(String::from_utf8_lossy(&masked).into_owned()),
        }
    }

    /// Masks each string and number of a JSON text apart, so that the result is still JSON, and a
    /// secret is found also in JSON that a string holds.
    pub fn mask_json(&self, json: &[u8]) -> Vec<u8> {
        let (mut masked, mut rest) = (Vec::with_capacity(json.len()), json);
        while let Some(&first) = rest.first() {
            let is_bare = |byte: &u8| !b"\"{}[],: \n".contains(byte);
            let length = match first {
                b'"' => string_length(rest),
                _ => rest.iter().take_while(|byte| is_bare(byte)).count().max(1),
            };
            let (token, after) = rest.split_at(length);
            rest = after;
            if token.len() < Self::MIN_BYTES {
                masked.extend(token);
                continue;
            }
            let text = serde_json::from_slice::<String>(token);
            let text = text.unwrap_or_else(|_| String::from_utf8_lossy(token).into());
            match self.mask_text(&text) {
                Cow::Borrowed(_) => masked.extend(token),
                Cow::Owned(text) => {
                    masked.extend(serde_json::Value::from(text).to_string().bytes())
                }
            }
        }
        masked
    }

    /// Where secrets are, in order. Those that overlap are joined, so that no part of one is left.
    pub(super) fn spans(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let mut spans: Vec<Range<usize>> = Vec::new();
        for found in self.0.iter().flat_map(|set| set.searcher.find_overlapping_iter(bytes)) {
            let mut span = found.range();
            while let Some(earlier) = spans.pop_if(|earlier| earlier.end > span.start) {
                span.start = span.start.min(earlier.start);
            }
            spans.push(span);
        }
        spans
    }

    /// Where the longest tail begins that more bytes could turn into a secret.
    pub(super) fn undecided_from(&self, bytes: &[u8]) -> usize {
        let Some(set) = &self.0 else { return bytes.len() };
        let first = bytes.len().saturating_sub(set.longest);
        let window = bytes[first..].to_ascii_lowercase();
        let begins_needle = |tail: &[u8]| {
            let next = set.needles.partition_point(|needle| needle.as_slice() <= tail);
            set.needles.get(next).is_some_and(|needle| needle.starts_with(tail))
        };
        first
            + (0..window.len())
                .find(|&start| begins_needle(&window[start..]))
                .unwrap_or(window.len())
    }
}

impl Set {
    fn new(patterns: Vec<(String, Vec<u8>)>) -> Result<Self, aho_corasick::BuildError> {
        let forms = patterns.iter().map(|(_, form)| form.as_slice());
        let lines = forms.clone().flat_map(|form| form.split(|&byte| byte == b'\n'));
        let lines =
            lines.map(<[u8]>::trim_ascii).filter(|line| line.len() >= Credentials::MIN_BYTES);
        let mut needles: Vec<_> = forms.chain(lines).map(<[u8]>::to_ascii_lowercase).collect();
        needles.sort();
        needles.dedup();
        // A DFA searches faster but takes longer to build than most attempts spend searching.
        let searcher = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .ascii_case_insensitive(true)
            .build(&needles)?;
        let longest = needles.iter().map(Vec::len).max().unwrap_or(0);
        Ok(Self { patterns, needles, longest, searcher })
    }
}

/// Of the JSON string at the start, with its quotes.
fn string_length(json: &[u8]) -> usize {
    let mut at = 1;
    while let Some(&byte) = json.get(at) {
        match byte {
            b'"' => return at + 1,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
    json.len()
}

/// Masks `bytes[..end]`, of which the first `covered` are under a mask that was already given out.
/// Also returns how far beyond `end` the last mask reaches.
pub(super) fn replace(
    bytes: &[u8],
    spans: &[Range<usize>],
    covered: usize,
    end: usize,
) -> (Vec<u8>, usize) {
    let mut masked = Vec::with_capacity(end);
    let mut done = covered;
    for span in spans.iter().take_while(|span| span.start < end) {
        if span.start >= done {
            masked.extend(&bytes[done..span.start]);
            masked.extend(MASK.as_bytes());
        }
        done = done.max(span.end);
    }
    masked.extend(&bytes[done.min(end)..end]);
    (masked, done.saturating_sub(end))
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names: Vec<_> = self.patterns().map(|(name, _)| name).collect();
        names.dedup();
        f.debug_tuple("Credentials").field(&names).finish()
    }
}
