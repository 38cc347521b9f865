//! Turning a fetched page into text for a model.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use html2text::render::TrivialDecorator;
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};

const MAX_CHARACTERS: usize = 30_000;
const CUT_NOTE: &str = "\n[The page is cut here.]";
/// Wide enough that paragraphs and code stay on their lines.
const WIDTH: usize = 10_000;
/// Parsing is quadratic in the depth of nesting, and holds up the broker's one thread.
const PARSE_TIME: Duration = Duration::from_secs(3);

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
    #[error("its HTML cannot be laid out: {0}")]
    Html(#[from] html2text::Error),
}

pub(super) fn text(headers: &HeaderMap, body: &Body) -> Result<String, Unreadable> {
    if headers.get(CONTENT_ENCODING).is_some_and(|coding| coding != "identity") {
        return Err(Unreadable::Compressed);
    }
    let declared =
        headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or("text/html");
    let kind = declared.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    if matches!(&*kind, "text/html" | "application/xhtml+xml") {
        let mut html = UntilDeadline { rest: &body.bytes, deadline: Instant::now() + PARSE_TIME };
        let layout = html2text::config::with_decorator(TrivialDecorator::new())
            .raw_mode(true)
            .allow_width_overflow();
        let text = layout.string_from_read(&mut html, WIDTH)?;
        Ok(fit(&text, body.whole && html.rest.is_empty()))
    } else if kind.starts_with("text/")
        || ["json", "xml", "yaml", "toml", "javascript"].iter().any(|end| kind.ends_with(end))
    {
        Ok(fit(&String::from_utf8_lossy(&body.bytes), body.whole))
    } else {
        Err(Unreadable::Type(kind))
    }
}

fn fit(text: &str, whole: bool) -> String {
    if whole && text.chars().count() <= MAX_CHARACTERS {
        return text.to_owned();
    }
    text.chars().take(MAX_CHARACTERS - CUT_NOTE.len()).chain(CUT_NOTE.chars()).collect()
}

/// Bytes that end early once the deadline has passed.
struct UntilDeadline<'a> {
    rest: &'a [u8],
    deadline: Instant,
}

impl Read for UntilDeadline<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if Instant::now() < self.deadline { self.rest.read(buffer) } else { Ok(0) }
    }
}
