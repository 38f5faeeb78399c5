//! The name of a thread.

/// The name of a thread. A thread chooses its own, so it can hold any byte but NUL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Comm {
    bytes: [u8; Self::LONGEST],
    length: u8,
}

impl Comm {
    /// The kernel cuts a name to this many bytes.
    pub const LONGEST: usize = 15;

    pub(crate) fn new(text: &[u8]) -> Self {
        let mut comm = Self::default();
        for (slot, &byte) in comm.bytes.iter_mut().zip(text.iter().take_while(|&&byte| byte != 0)) {
            *slot = byte;
            comm.length += 1;
        }
        comm
    }

    /// Its bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }
}
