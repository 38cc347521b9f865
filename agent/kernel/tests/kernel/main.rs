//! The language, its limits, and what it promises a host.

mod hosting;
mod json;
mod language;
mod limits;
mod properties;
mod reading;
mod reference;

use runnerd_agent_kernel::{Env, Error, Host, Interpreter, Result, Value, environment};

/// Records what a program does. It answers every effect with the value that it was given.
#[derive(Default)]
struct Recorder(Vec<String>);

impl Host for Recorder {
    fn perform(&mut self, tag: &str, value: Value) -> Result<Value> {
        self.0.push(format!("{tag} {value}"));
        Ok(value)
    }

    fn write_line(&mut self, text: &str) -> Result<()> {
        self.0.push(text.into());
        Ok(())
    }
}

fn load(env: &Env, source: &str) -> Result<Value> {
    Interpreter::default().load(&mut Recorder::default(), env, "test.ikr", source)
}

#[track_caller]
fn value(source: &str) -> Value {
    load(&environment(), source).unwrap_or_else(|error| panic!("{source}: {error}"))
}

#[track_caller]
fn failure(source: &str) -> Error {
    load(&environment(), source).expect_err(source)
}

/// Each line is a program, ` => `, and what it prints as, or ` !! ` and its error's message.
#[track_caller]
fn check(table: &str) {
    for line in table.lines().map(str::trim).filter(|line| !line.is_empty()) {
        match (line.split_once(" => "), line.split_once(" !! ")) {
            (Some((source, shown)), _) => assert_eq!(value(source).to_string(), shown, "{source}"),
            (_, Some((source, message))) => assert_eq!(failure(source).message(), message),
            _ => panic!("{line} expects nothing"),
        }
    }
}
