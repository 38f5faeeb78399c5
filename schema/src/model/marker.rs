//! Statically defined tracing (SDT) markers.

use crate::{Address, Location};

/// One site of an SDT marker.
#[derive(Clone, Debug, PartialEq)]
pub struct Marker {
    /// Its place among the markers of the program, from 0.
    pub id: u32,
    /// The provider, such as `libc`.
    pub provider: String,
    /// The marker's name.
    pub name: String,
    /// The instruction to probe.
    pub address: Address,
    /// The counter that tells the program that the marker is being traced.
    pub semaphore: Option<Address>,
    /// Its arguments.
    pub arguments: Vec<MarkerArgument>,
}

/// An argument of a [`Marker`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MarkerArgument {
    /// Its size in bytes.
    pub size: u8,
    /// Whether it is a signed integer.
    pub signed: bool,
    /// Where it is.
    pub location: Location,
}
