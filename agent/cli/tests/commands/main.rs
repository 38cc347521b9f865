//! `runnerd agent`, end to end, against a scripted model in a sealed network.

mod attempt;
mod budgets;
mod bypasses;
mod chat;
mod configuration;
mod history;
mod kernel;
mod model;
mod packs;
mod receipts;
mod rig;
mod rules;
mod running;
mod servers;
mod trust;
mod world;
