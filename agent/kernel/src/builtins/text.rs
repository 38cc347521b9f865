//! Strings. Lengths and positions count Unicode characters.

use std::io;

use super::{ANY, function};
use crate::error::{Error, Result};
use crate::reader::number;
use crate::value::{Args, Env, Meter, PAIR_BYTES, Value, expected};

/// Where `show` cuts a value short.
const SHOW_BYTES: usize = 1 << 20;
/// The most that a key or an item of a JSON text takes as a value, apart from its characters.
const JSON_ITEM_BYTES: usize = 256;

pub(super) fn install(env: &Env) {
    function(env, "String.concat string-append", 0..=ANY, |args, meter| join(&args, "", meter));
    function(env, "string-join", 1..=2, |args, meter| {
        join(&args.items(0)?, args.optional(1, Args::text)?.unwrap_or(" "), meter)
    });
    function(env, "string-length", 1..=1, |args, _| Ok(args.text(0)?.chars().count().into()));
    function(env, "substring", 2..=3, substring);
    function(env, "string-split", 1..=2, |args, meter| {
        let text = args.text(0)?;
        match args.optional(1, Args::text)? {
            None => strings(text.split_whitespace(), meter),
            Some("") => strings(text.matches(|_| true), meter),
            Some(separator) => strings(text.split(separator), meter),
        }
    });
    function(env, "string-lines", 1..=1, |args, meter| strings(args.text(0)?.lines(), meter));
    function(env, "string-replace", 3..=3, |args, meter| {
        let (text, old, new) = (args.text(0)?, args.text(1)?, args.text(2)?);
        let added = text.matches(old).count().saturating_mul(new.len());
        meter.reserve(added.saturating_add(text.len()))?;
        Ok(text.replace(old, new).into())
    });
    function(env, "string-trim", 1..=1, |args, _| Ok(args.text(0)?.trim().into()));
    function(env, "string-upcase", 1..=1, |args, _| Ok(args.text(0)?.to_uppercase().into()));
    function(env, "string-downcase", 1..=1, |args, _| Ok(args.text(0)?.to_lowercase().into()));
    function(env, "string-index", 2..=2, |args, _| {
        let text = args.text(0)?;
        Ok(text
            .find(args.text(1)?)
            .map_or_else(Value::null, |at| text[..at].chars().count().into()))
    });

    function(env, "string-contains?", 2..=2, |args, _| test(args, |a, b| a.contains(b)));
    function(env, "string-prefix?", 2..=2, |args, _| test(args, |a, b| a.starts_with(b)));
    function(env, "string-suffix?", 2..=2, |args, _| test(args, |a, b| a.ends_with(b)));
    function(env, "string=?", 2..=2, |args, _| test(args, |a, b| a == b));
    function(env, "string<?", 2..=2, |args, _| test(args, |a, b| a < b));

    function(env, "string->symbol", 1..=1, |args, _| Ok(Value::symbol(args.text(0)?)));
    function(env, "string->keyword", 1..=1, |args, _| Ok(Value::keyword(args.text(0)?)));
    function(env, "symbol->string", 1..=1, |args, _| {
        args[0].as_symbol().map(Value::from).ok_or_else(|| expected("a symbol", &args[0]))
    });
    function(env, "keyword->string", 1..=1, |args, _| {
        args[0].as_keyword().map(Value::from).ok_or_else(|| expected("a keyword", &args[0]))
    });
    function(env, "string->number", 1..=1, |args, _| {
        Ok(number(args.text(0)?).and_then(Result::ok).unwrap_or_else(Value::null))
    });
    function(env, "number->string", 1..=1, |args, _| match &args[0] {
        Value::Integer(_) | Value::Float(_) => Ok(args[0].to_string().into()),
        other => Err(expected("a number", other)),
    });
    function(env, "show jern/show", 1..=1, |args, _| Ok(args[0].show(SHOW_BYTES).into()));
    function(env, "json->string", 1..=1, |args, meter| {
        let mut out = Metered { bytes: Vec::new(), meter, refusal: None };
        let written = args[0].write_json(&mut out);
        out.refusal.map_or(written, Err)?;
        Ok(String::from_utf8_lossy(&out.bytes).as_ref().into())
    });
    function(env, "string->json", 1..=1, |args, meter| {
        let text = args.text(0)?;
        let separators = text.bytes().filter(|byte| b"[{,:".contains(byte)).count();
        meter.reserve(text.len() + separators * JSON_ITEM_BYTES)?;
        Value::from_json_text(text)
    });
}

/// A buffer that grows only within the limits.
struct Metered<'a> {
    bytes: Vec<u8>,
    meter: &'a mut Meter,
    refusal: Option<Error>,
}

impl io::Write for Metered<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let needed = self.bytes.len() + bytes.len();
        if let Err(refusal) = self.meter.tick().and_then(|()| self.meter.reserve(needed)) {
            self.refusal = Some(refusal);
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The values as a person reads them: a string as it is, and anything else as source.
pub(crate) fn display_all(values: &[Value], meter: &mut Meter) -> Result<String> {
    let mut line = String::new();
    for (index, value) in values.iter().enumerate() {
        meter.tick()?;
        let shown = if value.as_str().is_some() { String::new() } else { value.to_string() };
        let text = value.as_str().unwrap_or(&shown);
        meter.reserve(line.len() + text.len())?;
        line.extend([if index == 0 { "" } else { " " }, text]);
    }
    Ok(line)
}

fn test(args: Args<'_>, holds: fn(&str, &str) -> bool) -> Result<Value> {
    Ok(holds(args.text(0)?, args.text(1)?).into())
}

fn join(parts: &[Value], separator: &str, meter: &mut Meter) -> Result<Value> {
    let parts = (0..parts.len()).map(|at| Args(parts).text(at)).collect::<Result<Vec<_>>>()?;
    meter.reserve(parts.iter().map(|part| part.len() + separator.len()).sum())?;
    Ok(parts.join(separator).into())
}

fn strings<'a>(parts: impl Iterator<Item = &'a str>, meter: &mut Meter) -> Result<Value> {
    let mut items = Vec::new();
    for part in parts {
        meter.reserve(items.len() * PAIR_BYTES + part.len())?;
        items.push(part.into());
    }
    Ok(Value::list(items))
}

/// A position past the end counts as the end.
fn substring(args: Args<'_>, _: &mut Meter) -> Result<Value> {
    let (text, start) = (args.text(0)?, args.count(1)?);
    let end = args.optional(2, Args::count)?.unwrap_or(usize::MAX);
    if end < start {
        return Err(expected(&format!("an end of at least {start}"), &args[2]));
    }
    let offset = |at| text.char_indices().nth(at).map_or(text.len(), |(offset, _)| offset);
    Ok(text[offset(start)..offset(end)].into())
}
