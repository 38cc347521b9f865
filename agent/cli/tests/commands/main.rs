//! `runnerd agent`, end to end, against a scripted model in a sealed network.

mod attempt;
mod budgets;
mod bypasses;
mod chat;
mod configuration;
mod golden;
mod history;
mod kernel;
mod model;
mod packs;
mod receipts;
mod replay;
mod rig;
mod rules;
mod running;
mod servers;
mod testing;
mod trust;
mod ui;
mod world;
