//! Searches in lists that are in address order.

use probedex_schema::{Address, AddressRange};

/// The last of `items` that starts at or before `address`.
#[inline]
pub(crate) fn last_starting_by<T>(
    items: &[T],
    address: Address,
    start: impl Fn(&T) -> Address,
) -> Option<&T> {
    items[..items.partition_point(|item| start(item) <= address)].last()
}

/// That same item, if its range holds `address`.
#[inline]
pub(crate) fn covering<T>(items: &[T], address: Address, range: impl Fn(&T) -> AddressRange) -> Option<&T> {
    last_starting_by(items, address, |item| range(item).start).filter(|item| range(item).contains(address))
}

/// The items whose address is in `range`. It is meant for ranges that hold few.
#[inline]
pub(crate) fn within<T>(items: &[T], range: AddressRange, address: impl Fn(&T) -> Address) -> &[T] {
    let rest = &items[items.partition_point(|item| address(item) < range.start)..];
    &rest[..rest.iter().take_while(|item| address(item) < range.end).count()]
}
