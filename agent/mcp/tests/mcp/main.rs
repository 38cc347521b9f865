//! The client against a server made with the official SDK, and against servers that misbehave.

mod rig;
mod sdk;
mod stdio;
