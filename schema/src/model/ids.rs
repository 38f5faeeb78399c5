//! The ids by which records refer to each other. An id holds within one index only.

macro_rules! ids {
    ($($(#[$meta:meta])* $name:ident;)+) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);
    )+};
}

ids! {
    /// Names an [`Object`](crate::Object). The indexed file itself is 0, and its modules follow.
    ObjectId;
    /// Names a [`Unit`](crate::Unit).
    UnitId;
    /// Names a [`File`](crate::File).
    FileId;
    /// Names a [`Type`](crate::Type).
    TypeId;
    /// Names a [`Declaration`](crate::Declaration).
    DeclarationId;
    /// Names an [`Instance`](crate::Instance).
    InstanceId;
    /// Names a [`Global`](crate::Global).
    GlobalId;
    /// Names a [`Location`](crate::Location).
    LocationId;
    /// Names a [`CallNode`](crate::CallNode).
    CallNodeId;
}
