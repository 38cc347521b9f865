//! Lists, lists of keywords and values, and vectors.

use super::{ANY, function};
use crate::error::Result;
use crate::value::{Args, Env, Meter, PAIR_BYTES, Value, expected};

pub(super) fn install(env: &Env) {
    function(env, "cons", 2..=2, |args, _| Ok(Value::cons(args[0].clone(), args[1].clone())));
    function(env, "car", 1..=1, |args, _| car(&args[0]).cloned());
    function(env, "cdr", 1..=1, |args, _| cdr(&args[0]).cloned());
    function(env, "cadr", 1..=1, |args, _| car(cdr(&args[0])?).cloned());
    function(env, "cddr", 1..=1, |args, _| cdr(cdr(&args[0])?).cloned());
    function(env, "caddr", 1..=1, |args, _| car(cdr(cdr(&args[0])?)?).cloned());
    function(env, "list", 0..=ANY, |args, meter| list(args.to_vec(), meter));
    function(env, "length", 1..=1, |args, _| match &args[0] {
        list if list.is_list() => Ok(list.iter().count().into()),
        _ => Ok(args.items(0)?.len().into()),
    });
    function(env, "reverse", 1..=1, |args, meter| {
        let mut items = args.items(0)?;
        items.reverse();
        list(items, meter)
    });
    function(env, "append", 0..=ANY, append);
    function(env, "list-ref", 2..=2, |args, _| match args[0].iter().nth(args.count(1)?) {
        Some(item) => Ok(item.clone()),
        None => args.items(0).and_then(|items| Ok(items[args.index(1, items.len())?].clone())),
    });
    function(env, "last", 1..=1, |args, _| {
        args.items(0)?.pop().ok_or_else(|| expected("a list that is not empty", &args[0]))
    });
    function(env, "take", 2..=2, |args, meter| {
        let mut items = args.items(0)?;
        items.truncate(args.count(1)?);
        list(items, meter)
    });
    function(env, "drop list-tail", 2..=2, |args, meter| {
        list(args.items(0)?.into_iter().skip(args.count(1)?).collect(), meter)
    });
    function(env, "iota", 1..=2, |args, meter| {
        let (count, start) = (args.count(0)?, args.optional(1, Args::integer)?.unwrap_or(0));
        meter.reserve(count.saturating_mul(PAIR_BYTES))?;
        let end = start.checked_add(count as i128);
        let end = end.ok_or_else(|| expected("a smaller start", &args[1]))?;
        Ok(Value::list((start..end).map(Value::Integer)))
    });
    function(env, "zip", 1..=ANY, zip);
    function(env, "member?", 2..=2, |args, meter| {
        Ok(search(&args[0], args.items(1)?, |item| Ok(item), meter)?.is_some().into())
    });
    function(env, "assoc", 2..=2, |args, meter| {
        Ok(search(&args[0], args.items(1)?, car, meter)?.unwrap_or(Value::Nil))
    });

    function(env, "plist-get", 2..=3, |args, meter| {
        for (key, value) in plist(&args[0])?.entries() {
            meter.tick()?;
            if key.is_eqv(&args[1]) {
                return Ok(value.clone());
            }
        }
        Ok(args.get(2).cloned().unwrap_or_else(Value::null))
    });
    function(env, "plist-put", 3..=3, plist_put);
    function(env, "plist-keys", 1..=1, |args, meter| {
        list(plist(&args[0])?.entries().map(|(key, _)| key.clone()).collect(), meter)
    });

    function(env, "vector", 0..=ANY, |args, _| Ok(Value::vector(args.iter().cloned())));
    function(env, "make-vector", 1..=2, |args, meter| {
        let count = args.count(0)?;
        meter.reserve(count.saturating_mul(size_of::<Value>()))?;
        Ok(Value::vector(vec![args.get(1).cloned().unwrap_or_default(); count]))
    });
    function(env, "vector-length", 1..=1, |args, _| Ok(args.vector(0)?.items().len().into()));
    function(env, "vector-ref", 2..=2, |args, _| {
        let items = args.vector(0)?.items();
        Ok(items[args.index(1, items.len())?].clone())
    });
    function(env, "vector-set!", 3..=3, |args, _| {
        let vector = args.vector(0)?;
        let index = args.index(1, vector.items().len())?;
        vector.set(index, args[2].clone());
        Ok(Value::Inert)
    });
    function(env, "vector->list", 1..=1, |args, meter| {
        list(args[0].to_vec().ok_or_else(|| expected("a vector", &args[0]))?, meter)
    });
    function(env, "list->vector", 1..=1, |args, _| Ok(Value::vector(args.items(0)?)));
}

fn car(pair: &Value) -> Result<&Value> {
    pair.as_pair().map(|(car, _)| car).ok_or_else(|| expected("a pair", pair))
}

fn cdr(pair: &Value) -> Result<&Value> {
    pair.as_pair().map(|(_, cdr)| cdr).ok_or_else(|| expected("a pair", pair))
}

pub(crate) fn list(items: Vec<Value>, meter: &mut Meter) -> Result<Value> {
    meter.reserve(items.len() * PAIR_BYTES)?;
    Ok(Value::list(items))
}

fn append(args: Args<'_>, meter: &mut Meter) -> Result<Value> {
    let mut result = Value::Nil;
    for at in (0..args.len()).rev() {
        meter.tick()?;
        if matches!(result, Value::Nil) && args[at].is_list() {
            result = args[at].clone();
            continue;
        }
        let items = args.items(at)?;
        meter.reserve(items.len() * PAIR_BYTES)?;
        result = items.into_iter().rfold(result, |rest, item| Value::cons(item, rest));
    }
    Ok(result)
}

/// A list of the first items, one of the second items, and so on until a list ends.
fn zip(args: Args<'_>, meter: &mut Meter) -> Result<Value> {
    let (mut columns, mut bytes) = (Vec::new(), 0);
    for at in 0..args.len() {
        meter.tick()?;
        columns.push(args.items(at)?);
        bytes += columns[at].len() * PAIR_BYTES;
        meter.reserve(bytes)?;
    }
    let count = columns.iter().map(Vec::len).min().unwrap_or(0);
    let row = |index: usize| Value::list(columns.iter().map(|column| column[index].clone()));
    list((0..count).map(row).collect(), meter)
}

/// The first of `items` whose key is equal to `wanted`.
fn search(
    wanted: &Value,
    items: Vec<Value>,
    key: fn(&Value) -> Result<&Value>,
    meter: &mut Meter,
) -> Result<Option<Value>> {
    for item in items {
        if key(&item)?.is_equal(wanted, || meter.tick())? {
            return Ok(Some(item));
        }
    }
    Ok(None)
}

/// `:null` has no keys, so that lookups can be chained through one that is missing.
fn plist(value: &Value) -> Result<&Value> {
    if value.is_null() || value.is_list() && value.iter().count().is_multiple_of(2) {
        return Ok(value);
    }
    Err(expected("a list of keywords and values", value))
}

/// A copy in which the key has the new value, in its old position or else at the end.
fn plist_put(args: Args<'_>, meter: &mut Meter) -> Result<Value> {
    let mut items: Vec<_> = plist(&args[0])?.iter().cloned().collect();
    for at in (0..items.len()).step_by(2) {
        meter.tick()?;
        if items[at].is_eqv(&args[1]) {
            items[at + 1] = args[2].clone();
            return list(items, meter);
        }
    }
    items.extend_from_slice(&args[1..]);
    list(items, meter)
}
