//! The names of stored images.

use crate::error::{Result, refuse};
use crate::host;

const MAX_LENGTH: usize = 255;

/// A name that is safe on a terminal and, as [`Name::file`], in a path.
pub(crate) struct Name(String);

impl Name {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        if text == host::NAME {
            refuse!("the image name {text:?} is kept for the host's own files; use another");
        }
        let fits = text.len() <= MAX_LENGTH
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-:/@".contains(c));
        if !fits {
            refuse!(
                "{text:?} cannot name an image: start with a letter or digit, and use at most \
                 {MAX_LENGTH} letters, digits and . _ - : / @"
            );
        }
        Ok(Self(text.into()))
    }

    pub(crate) fn from_file(file: &str) -> Result<Self> {
        Self::parse(&file.replace('+', "/"))
    }

    pub(crate) fn file(&self) -> String {
        self.0.replace('/', "+")
    }

    pub(crate) fn text(&self) -> String {
        self.0.clone()
    }
}
