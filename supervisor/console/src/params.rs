//! The fields of a query or a form, and links made of them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use jiff::Timestamp;
use url::form_urlencoded;

use crate::failure::{Failure, Result};

/// An empty field counts as absent, as a form sends one for each filter that is not set.
#[derive(Clone, Default)]
pub(crate) struct Params {
    fields: BTreeMap<String, String>,
    /// A name that came with two different values.
    repeated: Option<String>,
}

impl Params {
    pub(crate) fn parse(encoded: &[u8]) -> Self {
        let mut params = Self::default();
        for (name, value) in form_urlencoded::parse(encoded).filter(|(_, value)| !value.is_empty())
        {
            if params
                .fields
                .insert(name.to_string(), value.to_string())
                .is_some_and(|old| old != value)
            {
                params.repeated = Some(name.into());
            }
        }
        params
    }

    /// A filter that was passed over would give a wrong answer with confidence.
    pub(crate) fn check(&self, known: &[&str]) -> Result<()> {
        if let Some(name) = &self.repeated {
            return Err(Failure::invalid(format!("{name} is given twice; give one value")));
        }
        let Some((name, _)) = self.iter().find(|(name, _)| !known.contains(name)) else {
            return Ok(());
        };
        let known = if known.is_empty() { "none".into() } else { known.join(", ") };
        Err(Failure::invalid(format!("This page has no parameter {name}. It takes: {known}.")))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.fields.iter().map(|(name, value)| (&**name, &**value))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.fields.get(name).map(String::as_str)
    }

    pub(crate) fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    /// Without the spaces that come with a paste.
    pub(crate) fn trimmed(&self, name: &str) -> Option<String> {
        self.get(name).map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
    }

    pub(crate) fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: &str| {
            text.parse().map_err(|_| Failure::invalid(format!("{name} must be a whole number")))
        };
        self.get(name).map(parse).transpose()
    }

    /// The one of `choices` that is spelled as the field is.
    pub(crate) fn word<T: Copy + Display>(&self, name: &str, choices: &[T]) -> Result<Option<T>> {
        let find = |text: &str| {
            choices.iter().copied().find(|choice| choice.to_string() == text).ok_or_else(|| {
                let words: Vec<_> = choices.iter().map(T::to_string).collect();
                Failure::invalid(format!("{name} must be one of: {}", words.join(", ")))
            })
        };
        self.get(name).map(find).transpose()
    }

    pub(crate) fn time(&self, name: &str) -> Result<Option<Timestamp>> {
        Ok(self.get(name).map(|text| search::parse_time(text, Timestamp::now())).transpose()?)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    pub(crate) fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut params = self.clone();
        params.fields.insert(name.to_owned(), value.to_string());
        params
    }

    pub(crate) fn without(&self, name: &str) -> Self {
        let mut params = self.clone();
        params.fields.remove(name);
        params
    }

    pub(crate) fn link(&self, path: &str) -> String {
        link(path, &self.iter().collect::<Vec<_>>())
    }
}

pub(crate) fn link(path: &str, fields: &[(&str, &str)]) -> String {
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish() {
        query if query.is_empty() => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}

pub(crate) fn attempt_url(id: &str) -> String {
    format!("/console/attempts/{}", segment(id))
}

pub(crate) fn repo_url(id: &str) -> String {
    format!("/console/repos/{}", segment(id))
}

fn segment(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}
