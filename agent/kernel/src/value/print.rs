//! Values as text that the reader would take.

use std::collections::HashSet;
use std::fmt::{self, Write};
use std::rc::Rc;

use super::{Value, Vector};

/// A small value that shares its parts can stand for a text of any length.
const DISPLAY_BYTES: usize = 64 << 10;
const BRIEF_BYTES: usize = 120;

enum Part {
    Value(Value),
    /// What follows an item of a list.
    Rest(Value),
    /// A vector's items from this index on.
    Items(Rc<Vector>, usize),
}

/// Takes text until it is full, and then fails.
struct Bounded {
    text: String,
    limit: usize,
}

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let fits = text.floor_char_boundary(self.limit - self.text.len());
        self.text.push_str(&text[..fits]);
        if fits == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

impl Value {
    /// The value as source. Past `limit` bytes it is cut short, and ends in `…`.
    pub fn show(&self, limit: usize) -> String {
        let mut out = Bounded { text: String::new(), limit };
        if self.write(&mut out).is_err() {
            out.text.push('…');
        }
        out.text
    }

    /// The start of the value, for an error.
    pub(crate) fn brief(&self) -> String {
        self.show(BRIEF_BYTES)
    }

    fn write(&self, out: &mut Bounded) -> fmt::Result {
        let (mut parts, mut open) = (vec![Part::Value(self.clone())], HashSet::new());
        while let Some(part) = parts.pop() {
            match part {
                Part::Value(value) => value.write_start(out, &mut parts, &mut open)?,
                Part::Rest(Self::Nil) => out.write_char(')')?,
                Part::Rest(Self::Pair(pair)) => {
                    out.write_char(' ')?;
                    parts.extend([Part::Rest(pair.cdr.clone()), Part::Value(pair.car.clone())]);
                }
                Part::Rest(tail) => {
                    out.write_str(" . ")?;
                    parts.extend([Part::Rest(Self::Nil), Part::Value(tail)]);
                }
                Part::Items(vector, index) => {
                    let Some(item) = vector.items().get(index).cloned() else {
                        open.remove(&Rc::as_ptr(&vector));
                        out.write_char(')')?;
                        continue;
                    };
                    out.write_str(if index == 0 { "" } else { " " })?;
                    parts.extend([Part::Items(vector, index + 1), Part::Value(item)]);
                }
            }
        }
        Ok(())
    }

    fn write_start(
        &self,
        out: &mut Bounded,
        parts: &mut Vec<Part>,
        open: &mut HashSet<*const Vector>,
    ) -> fmt::Result {
        match self {
            Self::Inert => out.write_str("#inert"),
            Self::Ignore => out.write_str("#ignore"),
            Self::Nil => out.write_str("()"),
            Self::Bool(value) => out.write_str(if *value { "#t" } else { "#f" }),
            Self::Integer(integer) => write!(out, "{integer}"),
            Self::Float(float) => write!(out, "{float:?}"),
            Self::Text(text) => write_quoted(text.as_str(), out),
            Self::Symbol(name) => out.write_str(name.as_str()),
            Self::Keyword(name) => write!(out, ":{}", name.as_str()),
            Self::Effect(name) => write!(out, "#<effect {}>", name.as_str()),
            Self::Procedure(code) if code.wraps == 0 => write!(out, "#<operative {}>", code.name()),
            Self::Procedure(code) => write!(out, "#<procedure {}>", code.name()),
            Self::Env(_) => out.write_str("#<environment>"),
            Self::Pair(pair) => {
                parts.extend([Part::Rest(pair.cdr.clone()), Part::Value(pair.car.clone())]);
                out.write_char('(')
            }
            Self::Vector(vector) if open.insert(Rc::as_ptr(vector)) => {
                parts.push(Part::Items(vector.clone(), 0));
                out.write_str("#(")
            }
            Self::Vector(_) => out.write_str("#<cycle>"),
        }
    }
}

fn write_quoted(text: &str, out: &mut Bounded) -> fmt::Result {
    out.write_char('"')?;
    for character in text.chars() {
        match character {
            '"' | '\\' => write!(out, "\\{character}"),
            '\n' => out.write_str("\\n"),
            '\r' => out.write_str("\\r"),
            '\t' => out.write_str("\\t"),
            _ if character.is_control() => write!(out, "\\u{:04x}", u32::from(character)),
            _ => out.write_char(character),
        }?;
    }
    out.write_char('"')
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.show(DISPLAY_BYTES))
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
