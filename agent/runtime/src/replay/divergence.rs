//! The first place at which a run differs from its recording, in words.

use evidence::{markdown_block, markdown_code, terminal_line, wording};
use serde_json::Value;

#[derive(Debug)]
pub struct Divergence {
    /// Such as `model call 2, at messages[0].content`.
    pub place: String,
    pub recorded: String,
    pub actual: String,
}

impl Divergence {
    pub(crate) fn new(place: String, recorded: &str, actual: &str) -> Self {
        let [recorded, actual] = wording::contrast([recorded, actual]);
        Self { place, recorded, actual }
    }

    /// At the innermost value that differs, if any does.
    pub(crate) fn between(place: &str, recorded: &Value, actual: &Value) -> Option<Self> {
        let (path, sides) = difference([Some(recorded), Some(actual)])?;
        let place = match path.trim_start_matches('.') {
            "" => place.into(),
            path => format!("{place}, at {path}"),
        };
        let are_texts = sides.iter().all(|side| side.is_some_and(Value::is_string));
        let [recorded, actual] = sides.map(|side| match side {
            None => "(nothing)".into(),
            Some(Value::String(text)) if are_texts => text.clone(),
            Some(value) => value.to_string(),
        });
        Some(Self::new(place, &recorded, &actual))
    }

    /// Three lines, of which the last two are indented.
    pub fn to_text(&self) -> String {
        let [place, recorded, actual] =
            [&self.place, &self.recorded, &self.actual].map(|text| terminal_line(text));
        format!("diverged at {place}\n  recorded  {recorded}\n  actual    {actual}")
    }

    pub fn to_markdown(&self) -> String {
        let [recorded, actual] = [&self.recorded, &self.actual].map(|text| terminal_line(text));
        let sides = markdown_block(&format!("recorded  {recorded}\nactual    {actual}"));
        format!("Diverged at {}:\n\n{sides}", markdown_code(&self.place))
    }
}

fn difference(sides: [Option<&Value>; 2]) -> Option<(String, [Option<&Value>; 2])> {
    let within = |step: String, inner| difference(inner).map(|(path, sides)| (step + &path, sides));
    match sides {
        [one, other] if one == other => None,
        [Some(Value::Object(one)), Some(Value::Object(other))] => (one.keys().chain(other.keys()))
            .find_map(|key| within(format!(".{key}"), [one.get(key), other.get(key)])),
        [Some(Value::Array(one)), Some(Value::Array(other))] => (0..one.len().max(other.len()))
            .find_map(|at| within(format!("[{at}]"), [one.get(at), other.get(at)])),
        _ => Some((String::new(), sides)),
    }
}
