//! The gateway between a client and a provider that each test plays by hand.

mod caps;
mod forwarding;
mod metering;
mod named;
mod rig;
mod screening;
