//! What can keep an event from being removed.

/// Something in tracefs that uses an event.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// How it uses the event.
    pub kind: HolderKind,
    /// A shell command that ends the use.
    pub remedy: String,
}

/// The ways in which tracefs can use an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HolderKind {
    /// A trigger on another event enables, disables or matches this one.
    OtherTrigger,
    /// The event has a trigger of its own.
    OwnTrigger,
    /// The event is enabled in some tracing instance.
    Enabled,
}

impl HolderKind {
    /// Completes "the event is busy: …".
    pub fn reason(self) -> &'static str {
        match self {
            Self::OtherTrigger => "another event's trigger names it",
            Self::OwnTrigger => "it has a trigger",
            Self::Enabled => "it is enabled",
        }
    }
}
