//! The client against scripted providers, and against llama.cpp.

mod anthropic;
mod failures;
mod llama;
mod names;
mod network;
mod openai;
mod rig;
