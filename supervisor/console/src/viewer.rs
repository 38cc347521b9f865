//! Who is looking.

use store::Role;

/// Whom a token stands for. `review` may look, `maintain` may also edit memory and claims, `admin`
/// may also act on attempts, and `dispatch` is refused.
#[derive(Clone, Debug)]
pub struct Viewer {
    /// The author of their changes in the audit log.
    pub name: String,
    pub role: Role,
}
