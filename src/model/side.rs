//! The two commits that a check compares.

/// The two commits of a paired check.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Side {
    /// The change under test.
    Head,
    /// The commit that it is set against.
    Base,
}

impl Side {
    /// The side that this one is compared with.
    pub fn other(self) -> Self {
        match self {
            Self::Head => Self::Base,
            Self::Base => Self::Head,
        }
    }
}
