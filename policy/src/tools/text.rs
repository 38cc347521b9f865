//! Text and lists that cannot be parsed beyond their limit.

use std::borrow::Cow;
use std::ops::Deref;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

/// At most `MAX` characters.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Text<const MAX: usize>(String);

/// At most `MAX` items.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct List<T, const MAX: usize>(Vec<T>);

impl<const MAX: usize> Text<MAX> {
    /// As much of `text` as fits.
    pub fn cut(text: &str) -> Self {
        Self(text.chars().take(MAX).collect())
    }
}

impl<'de, const MAX: usize> Deserialize<'de> for Text<MAX> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = String::deserialize(input)?;
        match text.chars().count() {
            length if length > MAX => {
                Err(Error::custom(format!("{length} characters are over the limit of {MAX}")))
            }
            _ => Ok(Self(text)),
        }
    }
}

impl<'de, T: Deserialize<'de>, const MAX: usize> Deserialize<'de> for List<T, MAX> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let items = Vec::deserialize(input)?;
        match items.len() {
            length if length > MAX => {
                Err(Error::custom(format!("{length} items are over the limit of {MAX}")))
            }
            _ => Ok(Self(items)),
        }
    }
}

impl<const MAX: usize> JsonSchema for Text<MAX> {
    fn schema_name() -> Cow<'static, str> {
        format!("Text{MAX}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "maxLength": MAX })
    }
}

impl<T: JsonSchema, const MAX: usize> JsonSchema for List<T, MAX> {
    fn schema_name() -> Cow<'static, str> {
        format!("List{MAX}Of{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "array", "items": generator.subschema_for::<T>(), "maxItems": MAX })
    }
}

impl<const MAX: usize> Deref for Text<MAX> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<T, const MAX: usize> Deref for List<T, MAX> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<const MAX: usize> From<Text<MAX>> for String {
    fn from(text: Text<MAX>) -> Self {
        text.0
    }
}
