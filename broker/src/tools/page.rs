//! Turning a fetched page into text for a model.

use html5gum::{DefaultEmitter, Token, Tokenizer};
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};

const MAX_CHARACTERS: usize = 30_000;
const CUT_NOTE: &str = "\n[The page is cut here.]";
/// Elements whose content is no text of the page.
const HIDDEN: &str = "iframe noembed noscript script style template title";
/// Those that an empty line sets apart, and those that start a line.
const BLOCKS: &str = "article aside blockquote dl figure footer h1 h2 h3 h4 h5 h6 header hr nav ol p pre section table ul";
const LINES: &str = "br caption dd div dt figcaption form li main option summary tr";

pub(super) struct Body {
    pub(super) bytes: Vec<u8>,
    /// False if the download stopped at its limit.
    pub(super) whole: bool,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Unreadable {
    #[error("it is {0:?}, not text; download it with a program such as curl")]
    Type(String),
    #[error("the server compressed it unasked")]
    Compressed,
}

pub(super) fn text(headers: &HeaderMap, body: &Body) -> Result<String, Unreadable> {
    if headers.get(CONTENT_ENCODING).is_some_and(|coding| coding != "identity") {
        return Err(Unreadable::Compressed);
    }
    let declared =
        headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or("text/html");
    let kind = declared.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    if matches!(&*kind, "text/html" | "application/xhtml+xml") {
        Ok(fit(&without_markup(&body.bytes), body.whole))
    } else if kind.starts_with("text/")
        || ["json", "xml", "yaml", "toml", "javascript"].iter().any(|end| kind.ends_with(end))
    {
        Ok(fit(&String::from_utf8_lossy(&body.bytes), body.whole))
    } else {
        Err(Unreadable::Type(kind))
    }
}

/// What a model is given of an HTML page.
#[doc(hidden)]
pub fn page_for_fuzzing(html: &[u8]) -> String {
    fit(&without_markup(html), true)
}

fn fit(text: &str, whole: bool) -> String {
    if whole && text.chars().count() <= MAX_CHARACTERS {
        return text.to_owned();
    }
    text.chars().take(MAX_CHARACTERS - CUT_NOTE.len()).chain(CUT_NOTE.chars()).collect()
}

/// It works on tokens. A parser that builds a tree is quadratic in the depth of nesting, which would
/// hold up the broker's one thread.
fn without_markup(html: &[u8]) -> String {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    // `gap` is the widest space that is due before the next word.
    let (mut text, mut gap, mut hidden, mut preformatted) = (String::new(), "", 0u32, 0u32);
    for Ok(token) in Tokenizer::new_with_emitter(html, emitter) {
        let (name, step) = match token {
            Token::StartTag(tag) => (tag.name, 1),
            Token::EndTag(tag) => (tag.name, -1),
            Token::String(piece) if hidden == 0 => {
                for character in String::from_utf8_lossy(&piece).chars() {
                    if character.is_ascii_whitespace() && preformatted == 0 {
                        gap = wider(gap, " ");
                    } else {
                        let gap = std::mem::take(&mut gap);
                        text.extend(Some(gap).filter(|_| !text.is_empty()));
                        text.push(character);
                    }
                }
                continue;
            }
            _ => continue,
        };
        let is_in = |names: &str| names.split(' ').any(|known| known.as_bytes() == &name[..]);
        hidden = hidden.saturating_add_signed(if is_in(HIDDEN) { step } else { 0 });
        preformatted = preformatted.saturating_add_signed(if is_in("pre") { step } else { 0 });
        let gaps = [(BLOCKS, "\n\n"), (LINES, "\n"), ("td th", "\t")];
        gap = gaps
            .into_iter()
            .filter(|(names, _)| is_in(names))
            .fold(gap, |gap, (_, due)| wider(gap, due));
    }
    text + "\n"
}

fn wider(one: &'static str, other: &'static str) -> &'static str {
    ["\n\n", "\n", "\t", " "].into_iter().find(|gap| [one, other].contains(gap)).unwrap_or("")
}
