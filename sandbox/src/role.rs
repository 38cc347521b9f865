//! The programs that can be confined.

use std::ffi::OsStr;

use serde::{Deserialize, Serialize};

/// What a confined process does. The binary is started again with its [argument](Self::argument).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// A sandbox's first process.
    Init,
    Broker,
    PublicProxy,
    Relay,
    Checkout,
    Gate,
    Copy,
    Unpack,
    Change,
    Artifacts,
}

/// How a role is confined.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Sandbox,
    /// It has a uid that owns nothing, and can neither start a process nor change a file.
    Helper,
    /// It has no network, may run programs, and owns what root does in each shared folder.
    Jail,
}

const ROLES: [(Role, &str, Kind); 10] = [
    (Role::Init, "__init", Kind::Sandbox),
    (Role::Broker, "__broker", Kind::Helper),
    (Role::PublicProxy, "__public-proxy", Kind::Helper),
    (Role::Relay, "__relay", Kind::Helper),
    (Role::Checkout, "__checkout", Kind::Jail),
    (Role::Gate, "__gate", Kind::Jail),
    (Role::Copy, "__copy", Kind::Jail),
    (Role::Unpack, "__unpack", Kind::Jail),
    (Role::Change, "__change", Kind::Jail),
    (Role::Artifacts, "__artifacts", Kind::Jail),
];

impl Role {
    pub fn from_argument(argument: &OsStr) -> Option<Self> {
        ROLES.into_iter().find(|(_, name, _)| argument == *name).map(|(role, ..)| role)
    }

    pub(crate) fn argument(self) -> &'static str {
        ROLES[self as usize].1
    }

    pub(crate) fn kind(self) -> Kind {
        ROLES[self as usize].2
    }
}
