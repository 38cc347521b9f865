//! Turns source text into values.

use std::rc::Rc;

use crate::error::{Error, ErrorKind, Result};
use crate::limits::Limits;
use crate::value::{Name, Pair, Place, Value};

/// The most that a token takes once it is read, apart from its text.
const TOKEN_BYTES: usize = 256;

/// The forms of `source`, unevaluated. `file` is only a name for errors.
pub fn read(file: &str, source: &str) -> Result<Vec<Value>> {
    read_forms(Some(file), source, Limits::default().memory)
}

/// Without a `file` the forms have no place, so an error in them is reported at their caller.
pub(crate) fn read_forms(file: Option<&str>, source: &str, memory: usize) -> Result<Vec<Value>> {
    let rest = source.strip_prefix('\u{feff}').unwrap_or(source);
    let place = file.map(|file| Rc::new(Place { file: file.into(), line: 1 }));
    let mut reader = Reader { rest, place, open: Vec::new(), forms: Vec::new() };
    match reader.read(memory) {
        Ok(()) => Ok(reader.forms),
        Err(error) => Err(match &reader.place {
            Some(place) => error.at(&place.file, place.line),
            None => error,
        }),
    }
}

/// A number as source writes it, or an error if it is one that no value can hold.
pub(crate) fn number(word: &str) -> Option<Result<Value>> {
    let digits = word.strip_prefix(['+', '-']).unwrap_or(word);
    if !digits.strip_prefix('.').unwrap_or(digits).starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let value = if digits.bytes().all(|byte| byte.is_ascii_digit()) {
        word.parse().ok().map(Value::Integer)
    } else {
        Some(word.parse::<f64>().ok()?).filter(|float| float.is_finite()).map(Value::Float)
    };
    Some(value.ok_or_else(|| syntax("the number is too large")))
}

fn syntax(message: impl Into<String>) -> Error {
    Error::of(ErrorKind::Syntax, message)
}

struct Reader<'a> {
    rest: &'a str,
    /// The line of `rest`, or after an error the line to blame.
    place: Option<Rc<Place>>,
    open: Vec<Open>,
    forms: Vec<Value>,
}

/// A form that has started and not yet ended.
struct Open {
    /// `(`, `#(`, `[` or `'`.
    opener: &'static str,
    items: Vec<Value>,
    /// How many items came before a `.` or `&`.
    dot: Option<usize>,
    place: Option<Rc<Place>>,
}

impl Reader<'_> {
    fn read(&mut self, memory: usize) -> Result<()> {
        let mut bytes = self.rest.len();
        while self.skip_blanks() {
            bytes += TOKEN_BYTES;
            if bytes > memory {
                let message = format!("the source needs more than {} MiB of memory", memory >> 20);
                return Err(Error::of(ErrorKind::Memory, message));
            }
            if let Some(value) = self.token()? {
                self.finish(value);
            }
        }
        let Some(open) = self.open.pop() else { return Ok(()) };
        self.place = open.place;
        let problem = if open.opener == "'" { "quotes nothing" } else { "is never closed" };
        Err(Error::of(ErrorKind::Incomplete, format!("this `{}` {problem}", open.opener)))
    }

    fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        if let ('\n', Some(place)) = (character, &mut self.place) {
            *place =
                Rc::new(Place { file: place.file.clone(), line: place.line.saturating_add(1) });
        }
        Some(character)
    }

    fn take(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// Whether anything follows the spaces and comments.
    fn skip_blanks(&mut self) -> bool {
        loop {
            if self.take(";") {
                self.rest = &self.rest[self.rest.find('\n').unwrap_or(self.rest.len())..];
            } else if self.rest.starts_with(char::is_whitespace) {
                self.next();
            } else {
                return !self.rest.is_empty();
            }
        }
    }

    /// Reads one token, and returns the value that it completes.
    fn token(&mut self) -> Result<Option<Value>> {
        if let Some(opener) = ["(", "#(", "[", "'"].into_iter().find(|opener| self.take(opener)) {
            self.open.push(Open {
                opener,
                items: Vec::new(),
                dot: None,
                place: self.place.clone(),
            });
            return Ok(None);
        }
        if let Some(closer) = [")", "]"].into_iter().find(|closer| self.take(closer)) {
            return self.close(closer).map(Some);
        }
        if self.take("\"") {
            return self.string().map(Some);
        }
        let ends_word = |c: char| c.is_whitespace() || "()[]\";".contains(c);
        let (word, rest) = self.rest.split_at(self.rest.find(ends_word).unwrap_or(self.rest.len()));
        self.rest = rest;
        if !matches!(word, "." | "&") {
            return self.atom(word).map(Some);
        }
        match self.open.last_mut() {
            Some(open @ Open { opener: "(", dot: None, .. }) => open.dot = Some(open.items.len()),
            _ => return Err(syntax(format!("`{word}` belongs before the last item of a list"))),
        }
        Ok(None)
    }

    fn atom(&self, word: &str) -> Result<Value> {
        let unknown = |what| Err(syntax(format!("`{}` {what}", Value::symbol(word).brief())));
        match word {
            "#t" | "#true" => Ok(Value::Bool(true)),
            "#f" | "#false" => Ok(Value::Bool(false)),
            "#inert" => Ok(Value::Inert),
            "#ignore" => Ok(Value::Ignore),
            _ if word.starts_with('#') => unknown("is none of #t, #f, #inert and #ignore"),
            _ if word.starts_with(['`', ',']) => {
                unknown("is not Kernel: items are separated by spaces, and `list` builds a list")
            }
            _ => match word.strip_prefix(':') {
                Some(name) => Ok(Value::keyword(name)),
                None => number(word)
                    .unwrap_or_else(|| Ok(Value::Symbol(Name::new(word, self.place.clone())))),
            },
        }
    }

    fn string(&mut self) -> Result<Value> {
        let (start, mut text) = (self.place.clone(), String::new());
        while let Some(character) = self.next() {
            match character {
                '"' => return Ok(text.into()),
                '\\' if !self.rest.is_empty() => text.push(self.escape()?),
                // A file saved with CRLF means the same prompt as one saved with LF.
                '\r' if self.rest.starts_with('\n') => {}
                _ => text.push(character),
            }
        }
        self.place = start;
        Err(Error::of(ErrorKind::Incomplete, "this string is never closed"))
    }

    fn escape(&mut self) -> Result<char> {
        match self.next() {
            Some('n') => Ok('\n'),
            Some('r') => Ok('\r'),
            Some('t') => Ok('\t'),
            Some(same @ ('"' | '\\')) => Ok(same),
            Some('u') => {
                let digits =
                    self.rest.get(..4).filter(|d| d.bytes().all(|b| b.is_ascii_hexdigit()));
                let code = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok());
                let character = code.and_then(char::from_u32).ok_or_else(|| {
                    syntax("`\\u` needs the four hexadecimal digits of a character")
                })?;
                self.rest = &self.rest[4..];
                Ok(character)
            }
            other => {
                let other = other.unwrap_or_default().escape_debug();
                Err(syntax(format!("`\\{other}` is not an escape: write a backslash as `\\\\`")))
            }
        }
    }

    fn close(&mut self, closer: &str) -> Result<Value> {
        let Some(Open { opener, mut items, dot, place }) = self.open.pop() else {
            return Err(syntax(format!("this `{closer}` closes nothing")));
        };
        let tail = match dot {
            None => Value::Nil,
            Some(before) if items.len() == before + 1 => items.pop().unwrap_or_default(),
            Some(_) => return Err(syntax("exactly one item must follow `.` or `&`")),
        };
        match (opener, closer) {
            ("(", ")") => Ok(list(items, tail, &place)),
            ("#(", ")") => Ok(Value::vector(items)),
            ("[", "]") => Ok(list(vec![Value::symbol("vector")], Value::list(items), &place)),
            _ => Err(syntax(format!("this `{closer}` does not match `{opener}`"))),
        }
    }

    /// Adds a complete value to the form that it is part of.
    fn finish(&mut self, mut value: Value) {
        while let Some(quote) = self.open.pop_if(|open| open.opener == "'") {
            value = list(vec![Value::symbol("quote"), value], Value::Nil, &quote.place);
        }
        self.open.last_mut().map_or(&mut self.forms, |open| &mut open.items).push(value);
    }
}

fn list(items: Vec<Value>, tail: Value, place: &Option<Rc<Place>>) -> Value {
    items.into_iter().rfold(tail, |rest, item| Value::Pair(Pair::new(item, rest, place.clone())))
}
