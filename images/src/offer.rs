//! Which images an operator lets repositories ask for.

use serde::Deserialize;

use crate::error::{Error, refuse};
use crate::oci::{Reference, registry_of};
use crate::store::Name;

/// A stored image's name, a whole reference, or a prefix of references.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Offer {
    text: String,
    is_prefix: bool,
}

impl TryFrom<String> for Offer {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        let path = registry_of(&text).map(|registry| &text[registry.len()..]);
        let is_prefix = path.is_some_and(|path| !path.contains([':', '@']));
        let stem = text.strip_suffix('/').unwrap_or(&text);
        let is_valid = match is_prefix {
            true => Reference::parse(&format!("{stem}/image")).is_ok(),
            false => stem == text && Name::parse(&text).is_ok(),
        };
        if !is_valid {
            refuse!(
                "{text:?} is neither an image's name nor a prefix that starts with its registry; \
                 write it like \"python\" or \"registry.example.com/team/\""
            );
        }
        Ok(Self { text, is_prefix })
    }
}

impl Offer {
    /// A prefix ends where a component of the path does: `team` does not cover `team-b`.
    pub fn covers(&self, image: &str) -> bool {
        if !self.is_prefix {
            return image == self.text;
        }
        let stem = self.text.strip_suffix('/');
        // After a registry's name, a colon would start another port.
        let boundaries: &[char] = if stem.is_some() { &['/'] } else { &['/', ':', '@'] };
        let rest = image.strip_prefix(stem.unwrap_or(&self.text));
        rest.is_some_and(|rest| rest.starts_with(boundaries) || rest.is_empty() && stem.is_none())
            && Reference::parse(image).is_ok()
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offer_covers_its_name_or_whole_components_beneath_it() {
        for (offer, covered, not_covered) in [
            ("python", "python", "python:3 python/app python3"),
            ("a.test/app:1", "a.test/app:1", "a.test/app:12 a.test/app a.test/app:1/x"),
            ("a.test/", "a.test/app a.test/b/c:1", "a.test a.test:81/app a.test.b.test/app"),
            (
                "a.test/team",
                "a.test/team a.test/team:1 a.test/team/app:1",
                "a.test/team-b/app a.test/teams a.test/team/../b a.test/team@b.test/app",
            ),
            ("a.test:81/team/", "a.test:81/team/app", "a.test:81/team:1 a.test:81/team/"),
        ] {
            let offer = Offer::try_from(offer.to_owned()).unwrap();
            covered.split(' ').for_each(|image| assert!(offer.covers(image), "{image}"));
            not_covered.split(' ').for_each(|image| assert!(!offer.covers(image), "{image}"));
        }
    }

    #[test]
    fn what_is_neither_a_name_nor_a_prefix_is_refused() {
        for text in ["", "/", "*", "team/", "a.test/*", "https://a.test/", "a.test/Team/"] {
            assert!(Offer::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
