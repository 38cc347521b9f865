//! The interpreter of the Kernel dialect in which the built-in agent's loop, its packages and a
//! model's programs are written. `docs/kernel.md` describes the language.
//!
//! It trusts its [`Host`] and no source. A program reaches the world only through the host, and
//! one that takes too much time, memory or depth ends with an [`Error`].
//!
//! ```ignore
//! let env = environment();
//! env.define_effect("jern/log");
//! env.define("double", Value::native("double", |_host, args| { /* … */ }));
//! let interpreter = Interpreter::default();
//! interpreter.load(&mut host, &env, "main.ikr", source)?;
//! let run = env.lookup("run-agent").unwrap();
//! let answer = interpreter.call(&mut host, &run, vec![Value::from("a task")])?;
//! ```
//!
//! An [`Interpreter`] holds only limits, so a host may start another evaluation while it answers
//! an effect. Values are reference counted and stay on the thread that made them.

mod builtins;
mod error;
mod ground;
mod interpreter;
mod limits;
mod machine;
mod reader;
mod value;

pub use error::{Error, ErrorKind, Result};
pub use ground::environment;
pub use interpreter::Interpreter;
pub use limits::Limits;
pub use reader::read;
pub use value::{Env, Host, Value, memory_in_use};
