//! Statically defined tracing (SDT) markers.

use crate::format::location::{pack, unpack};
use crate::format::packed::{Packed, Packer};
use crate::format::table::Column;
use crate::{Address, Location, Rows};

record! {
    /// One site of an SDT marker.
    pub struct Marker in "_markers", key 1 {
        /// Its row.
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

impl Column for Vec<MarkerArgument> {
    const SQL_TYPE: &str = "BLOB";

    fn store(&self, rows: &mut Rows) {
        let mut packer = Packer::default();
        for argument in self {
            packer.push_pair(argument.size.into(), argument.signed.into());
            pack(&argument.location, &mut packer);
        }
        packer.finish().store(rows);
    }

    fn get(value: rusqlite::types::ValueRef<'_>) -> Option<Self> {
        let packed = Packed::get(value)?;
        let mut numbers = packed.numbers();
        let next = || {
            let (size, signed) = (numbers.next()? as u8, numbers.next()? != 0);
            Some(MarkerArgument { size, signed, location: unpack(&mut numbers) })
        };
        Some(std::iter::from_fn(next).collect())
    }
}
