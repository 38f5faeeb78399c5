//! The fields that say which goroutine has hit a probe. It can go on in another thread, and its stack can move.

use probedex_schema::Address;

use crate::error::Result;
use crate::languages::go::goroutines::{STACK_TOP, goroutine_register, offset_of_id};
use crate::spec::{Fetch, Read, Source};
use crate::target::Target;

/// The fields that a probe in Go code gets with [`Options::computes`](crate::Options::computes):
///
/// 1. The address of the goroutine's record, which no other goroutine has while it lives.
/// 2. The end of its stack. A frame keeps its distance from that.
/// 3. The number that Go prints for it, if the DWARF says where that is.
pub const GOROUTINE_FIELDS: [&str; 3] = ["__goroutine", "__stack_top", "__goroutine_id"];

/// The name and the fetch of each of those that a probe at `address` can read.
pub(super) fn goroutine_fetches(target: &Target<'_>, address: Address) -> Result<Vec<(&'static str, Fetch)>> {
    let register = goroutine_register(target, address)?.and_then(|register| target.arch().fetch(register));
    let Some(record) = register.map(|register| Fetch::of(Source::Register(register.into()))) else {
        return Ok(Vec::new());
    };
    let member = |offset| {
        let mut fetch = record.clone();
        fetch.reads.push(Read { offset, user: false });
        fetch
    };
    let fetches = [record.clone(), member(STACK_TOP)].into_iter().chain(offset_of_id(target)?.map(member));
    Ok(GOROUTINE_FIELDS.into_iter().zip(fetches).collect())
}
