//! A Kernel program ends within its limits, and what the reader accepts can be printed.
#![no_main]

use std::time::Duration;

use agent_kernel::{Host, Interpreter, Limits, Result, Value};

runnerd_fuzz::target!(accepts);

struct Nobody;

impl Host for Nobody {
    fn perform(&mut self, _: &str, value: Value) -> Result<Value> {
        Ok(value)
    }

    fn write_line(&mut self, _: &str) -> Result<()> {
        Ok(())
    }
}

fn accepts(input: &[u8]) -> bool {
    let source = String::from_utf8_lossy(input);
    let Ok(forms) = agent_kernel::read("input", &source) else { return false };
    assert!(forms.iter().all(|form| !form.show(1000).is_empty()));
    let limits = Limits { time: Duration::from_millis(200), memory: 16 << 20, ..Limits::default() };
    let interpreter = Interpreter { limits, ..Interpreter::default() };
    let result = interpreter.load(&mut Nobody, &agent_kernel::environment(), "input", &source);
    result.is_ok_and(|value| !value.show(1000).is_empty())
}
