//! Text with `{placeholders}`, and the password that fills one of them.

use std::fmt;

use rustix::rand::{GetRandomFlags, getrandom};
use serde::Deserialize;

use crate::error::{Result, failed};

/// A service's password: 32 hex digits, so it needs no quoting in a URL, a shell or SQL.
#[derive(Clone)]
pub struct Password(String);

impl Password {
    /// A new random password.
    pub fn mint() -> Result<Self> {
        let mut bytes = [0; 16];
        // The kernel never cuts a request this small short.
        getrandom(&mut bytes, GetRandomFlags::empty())
            .map_err(|cause| failed("mint a password")(cause.into()))?;
        Ok(Self(hex::encode(bytes)))
    }

    /// The text, for the gate and for masking.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password(…)")
    }
}

/// What placeholders stand for.
pub(super) struct Values<'a> {
    pub(super) port: u16,
    pub(super) prefix: &'a str,
    pub(super) password: Option<&'a Password>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Template(Vec<Piece>);

#[derive(Debug, Clone, PartialEq)]
enum Piece {
    Text(String),
    Password,
    Port,
    Prefix,
}

impl Template {
    pub(super) fn has_password(&self) -> bool {
        self.0.contains(&Piece::Password)
    }

    /// The text, unless it needs a password and there is none.
    pub(super) fn render(&self, values: &Values) -> Option<String> {
        let render = |piece: &Piece| match piece {
            Piece::Text(text) => Some(text.clone()),
            Piece::Password => values.password.map(|password| password.0.clone()),
            Piece::Port => Some(values.port.to_string()),
            Piece::Prefix => Some(values.prefix.into()),
        };
        self.0.iter().map(render).collect()
    }
}

impl TryFrom<String> for Template {
    type Error = String;

    /// Only a lowercase word in braces is a placeholder, so JSON and a shell's `${name}` are text.
    fn try_from(text: String) -> std::result::Result<Self, String> {
        let mut pieces = Vec::new();
        let mut done = 0;
        for (open, _) in text.match_indices('{') {
            let Some((word, _)) = text[open + 1..].split_once('}') else { break };
            let is_word = !word.is_empty() && word.chars().all(|c| matches!(c, 'a'..='z' | '_'));
            if !is_word || text[..open].ends_with('$') {
                continue;
            }
            pieces.extend([Piece::Text(text[done..open].into()), placeholder(word)?]);
            done = open + word.len() + "{}".len();
        }
        pieces.push(Piece::Text(text[done..].into()));
        Ok(Self(pieces))
    }
}

fn placeholder(word: &str) -> std::result::Result<Piece, String> {
    match word {
        "password" => Ok(Piece::Password),
        "port" => Ok(Piece::Port),
        "prefix" => Ok(Piece::Prefix),
        _ => {
            Err(format!("unknown placeholder {{{word}}}; use {{password}}, {{port}} or {{prefix}}"))
        }
    }
}
