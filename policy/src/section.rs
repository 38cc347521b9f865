//! Typed values from one JSON object, with errors that name the key.

use std::collections::HashSet;
use std::fmt::Display;

use serde_json::Value;

use crate::json::{Object, is_comment};
use crate::repo_path::is_deceptive;

/// RFC 8785 numbers are doubles, so larger limits could differ under one digest.
const MAX_LIMIT: f64 = ((1u64 << 53) - 1) as f64;

/// An object of a document. One that is absent reads as empty.
#[derive(Clone, Copy)]
pub(crate) struct Section<'a> {
    name: Option<&'static str>,
    pub(crate) object: Option<&'a Object>,
}

impl<'a> Section<'a> {
    pub(crate) fn root(object: &'a Object) -> Self {
        Self { name: None, object: Some(object) }
    }

    pub(crate) fn section(self, name: &'static str) -> Result<Self, String> {
        let object = self.typed(name, "an object", Value::as_object)?;
        Ok(Self { name: Some(name), object })
    }

    pub(crate) fn text(self, key: &str) -> Result<Option<&'a str>, String> {
        self.typed(key, "a string", Value::as_str)
    }

    pub(crate) fn flag(self, key: &str) -> Result<Option<bool>, String> {
        self.typed(key, "true or false, without quotes", Value::as_bool)
    }

    /// A string, read by `parse`.
    pub(crate) fn parsed<T>(
        self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        let locate = |problem| format!("{}: {problem}", self.path(key));
        self.text(key)?.map(|text| parse(text).map_err(locate)).transpose()
    }

    /// `4.0` has the digest of `4`, so it has the same meaning too.
    pub(crate) fn limit(self, key: &str) -> Result<Option<u64>, String> {
        self.typed(key, "a whole number from 1 to 2^53 - 1, without quotes", |value| {
            let number = value.as_f64()?;
            (number.fract() == 0.0 && (1.0..=MAX_LIMIT).contains(&number)).then_some(number as u64)
        })
    }

    /// A list of strings, each read by `parse`, without repeats.
    pub(crate) fn list<T>(
        self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<Vec<T>>, String> {
        let Some(items) = self.typed(key, "a list of strings in [ ]", Value::as_array)? else {
            return Ok(None);
        };
        let mut seen = HashSet::new();
        let mut parsed = Vec::new();
        for (index, item) in items.iter().enumerate() {
            let locate = |problem| format!("{}[{index}]: {problem}", self.path(key));
            let text = entry(item).map_err(locate)?;
            if seen.insert(text) {
                parsed.push(parse(text).map_err(locate)?);
            }
        }
        Ok(Some(parsed))
    }

    /// The keys that are neither comments nor in `known`.
    pub(crate) fn unknown(self, known: &[&str]) -> impl Iterator<Item = &'a str> {
        let keys = self.object.into_iter().flat_map(Object::keys).map(String::as_str);
        keys.filter(|key| !is_comment(key) && !known.contains(key))
    }

    pub(crate) fn path(self, key: &str) -> String {
        self.name.map_or_else(|| key.to_owned(), |name| format!("{name}.{key}"))
    }

    fn typed<T>(
        self,
        key: &str,
        expected: &str,
        read: impl Fn(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let value = self.object.and_then(|object| object.get(key));
        let mistake = |value| format!("{} must be {expected}, not {}", self.path(key), show(value));
        value.map(|value| read(value).ok_or_else(|| mistake(value))).transpose()
    }
}

fn entry(item: &Value) -> Result<&str, String> {
    let text = item.as_str().ok_or_else(|| format!("must be a string, not {}", show(item)))?;
    check_entry(text).map(|()| text)
}

/// Refuses what a reviewer could misread: a stray space makes a restriction match nothing.
pub(crate) fn check_entry(text: &str) -> Result<(), String> {
    let trimmed = text.trim();
    if trimmed.is_empty() {
        Err("is empty; remove it".into())
    } else if trimmed != text {
        Err(format!("{text:?} has space around it; write {trimmed:?}"))
    } else if text.contains(is_deceptive) {
        Err(format!("{text:?} has an invisible character or a backslash escape; remove it"))
    } else {
        Ok(())
    }
}

pub(crate) fn show(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text:?}"),
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "an object".into(),
        scalar => scalar.to_string(),
    }
}

/// Advice for a word that is not in `known`: the one it resembles, or else all of them.
pub(crate) fn choices(word: &str, known: &[&str]) -> String {
    let word = word.to_lowercase();
    let distances = known.iter().map(|name| (strsim::osa_distance(&word, name), name));
    match distances.min() {
        Some((0..=2, name)) => format!("did you mean {name:?}?"),
        _ => format!("the choices are {}", known.join(", ")),
    }
}

pub(crate) fn strings(items: impl IntoIterator<Item = impl Display>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

pub(crate) fn join(items: impl IntoIterator<Item = impl Display>) -> String {
    strings(items).join(", ")
}
