//! What an attempt asked of the operator's upstreams.

use serde::{Deserialize, Serialize};

use crate::{Phase, string_enum};

/// One request, or one connection to a TCP upstream. It is logged before anything is sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UpstreamAccess {
    pub phase: Phase,
    pub upstream: String,
    /// Absent for a TCP connection.
    pub method: Option<String>,
    /// With the query. Absent for a TCP connection, and if it was too long.
    pub path: Option<String>,
    pub refused: Option<UpstreamRefusal>,
}

string_enum! {
    /// Why nothing was sent to an upstream.
    UpstreamRefusal {
        SetupOnly = "setup_only",
        Method = "method",
        OutsidePath = "outside_path",
        DotSegment = "dot_segment",
        TooLong = "too_long",
    }
}

impl UpstreamRefusal {
    pub const fn explain(self) -> &'static str {
        match self {
            Self::SetupOnly => "only setup may use this upstream",
            Self::Method => "the method is not among the upstream's `methods`",
            Self::OutsidePath => "the path is not beneath the upstream's `url`",
            Self::DotSegment => "a server could read the path as having a `.` or `..` segment",
            Self::TooLong => "the method, or the path with its query, is too long",
        }
    }
}
