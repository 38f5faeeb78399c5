//! Spelling an address so that it survives KASLR, load bias and repeated names.

use std::sync::Arc;

use compact_str::CompactString;
use probedex_schema::{
    Address, AddressOwner, AddressRange, Feature, ImageKind, Object, Segment, Symbol, Uniqueness,
};

use super::place::Place;
use crate::error::{Error, Result};
use crate::reason::Unavailable;
use crate::spec::{Source, is_identifier};
use crate::target::Target;

const TEXT_START: &str = "_stext";
/// A longer name would leave too little of an argument's 63 characters for the rest.
const DATA_NAME_LENGTH: usize = 36;

/// A symbol and a distance from it.
pub(crate) struct Anchor {
    pub(crate) symbol: CompactString,
    pub(crate) offset: i64,
}

impl Anchor {
    fn at(symbol: &Symbol, address: Address) -> Option<Self> {
        // The indexer marks such a name as ambiguous, but an index can come from anywhere.
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte);
        if symbol.name.is_empty() || !symbol.name.bytes().all(is_plain) {
            return None;
        }
        Some(Self { symbol: symbol.name.as_str().into(), offset: address.offset_from(symbol.address?) })
    }
}

fn segment_of(object: &Object, address: Address) -> Option<&Segment> {
    object.segments.iter().find(|segment| segment.range.start <= address && address <= segment.range.end)
}

/// Whether the kernel frees `address` once it, or the module, has started.
pub(crate) fn is_init_memory(object: &Object, address: Address) -> bool {
    object.segments.iter().any(|segment| segment.init && segment.range.contains(address))
}

/// The symbol that holds the code at `address`, if the kernel can look it up. `name` is
/// preferred among aliases.
fn own_anchor(target: &Target<'_>, address: Address, name: &str) -> Result<Option<Anchor>> {
    let is_enough = |symbol: &&Symbol| match symbol.uniqueness {
        Uniqueness::InIndex => true,
        Uniqueness::InObject => target.kind() == ImageKind::Module,
        Uniqueness::Ambiguous => false,
    };
    let holders = target.holders(address)?;
    let mut usable = holders.iter().filter(is_enough);
    Ok(usable
        .clone()
        .find(|symbol| symbol.name == name)
        .or(usable.next())
        .and_then(|symbol| Anchor::at(symbol, address)))
}

/// The name for an fprobe on the function at `address`. ftrace knows a function by its first symbol
/// alone, and hooks all of that name, in every module.
pub(crate) fn fprobe_place(target: &Target<'_>, address: Address) -> Result<Option<CompactString>> {
    let holders = target.holders(address)?;
    let first = holders.first().filter(|symbol| symbol.uniqueness == Uniqueness::InIndex);
    match first.and_then(|symbol| Anchor::at(symbol, address)) {
        Some(Anchor { symbol, offset: 0 }) if is_unique_beside_kernel(target, &symbol)? => Ok(Some(symbol)),
        _ => Ok(None),
    }
}

/// The anchor of a kprobe at `address`. With `clash_proof`, it is one that no module can repeat.
pub(crate) fn code_anchor(
    target: &Target<'_>,
    address: Address,
    name: &str,
    clash_proof: bool,
) -> Result<Option<Anchor>> {
    if target.kind() == ImageKind::Kernel {
        let own = if clash_proof { None } else { own_anchor(target, address, name)? };
        return Ok(own
            .or_else(|| text_anchor(target, address))
            .filter(|anchor| u32::try_from(anchor.offset).is_ok()));
    }
    let Some(section) = segment_of(&target.object, address) else { return Ok(None) };
    let mut anchor = own_anchor(target, address, name)?
        .filter(|anchor| anchor.offset <= address.offset_from(section.range.start));
    if anchor.is_none() {
        target.index.symbols_downward(AddressRange { end: address.plus(1), ..section.range }, |symbol| {
            anchor = Anchor::at(&symbol, address).filter(|_| symbol.uniqueness != Uniqueness::Ambiguous);
            anchor.is_none()
        })?;
    }
    Ok(anchor)
}

fn text_anchor(target: &Target<'_>, address: Address) -> Option<Anchor> {
    Some(Anchor { symbol: TEXT_START.into(), offset: address.offset_from(target.index.image().text_start?) })
}

/// `[MODULE:]SYMBOL+OFFSET`.
pub(crate) fn kernel_place(target: &Target<'_>, Anchor { symbol, offset }: Anchor) -> Result<Place> {
    let mut module = None;
    if target.kind() == ImageKind::Module {
        let name = &target.object.name;
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err(Error::Unsupported("the module's name has characters that a definition cannot hold"));
        }
        module = Some(name.into());
    }
    Ok(Place::Kernel { module, symbol, offset })
}

/// The fetch that reads the memory at the link-time `address`, in the kernel or in a module.
pub(crate) fn kernel_data_source(
    target: &Target<'_>,
    address: Address,
    owner: AddressOwner,
    at_boot: bool,
) -> Result<std::result::Result<Source, Unavailable>> {
    match (owner, target.kernel) {
        (AddressOwner::Kernel, Some(kernel)) => {
            let kernel = Target::new(kernel)?;
            data_source(&kernel, &kernel.object, address, at_boot)
        }
        (AddressOwner::Object(id), _) => data_source(target, &*target.other_object(id)?, address, at_boot),
        _ => data_source(target, &target.object, address, at_boot),
    }
}

/// The same for an address of `owner`, which is a vmlinux or a module.
fn data_source(
    target: &Target<'_>,
    owner: &Object,
    address: Address,
    at_boot: bool,
) -> Result<std::result::Result<Source, Unavailable>> {
    if !at_boot && is_init_memory(owner, address) {
        return Ok(Err(Unavailable::InitData));
    }
    let is_vmlinux = target.index.image().kind == ImageKind::Kernel && owner.id.0 == 0;
    let anchor = match (target.has(Feature::DataSymbols), is_vmlinux, segment_of(owner, address)) {
        (has_data, true, _) => {
            let own = if has_data && target.kind() == ImageKind::Kernel {
                target.holders(address)?
            } else {
                Arc::default()
            };
            let holds = |symbol: &&Symbol| {
                symbol
                    .address
                    .is_some_and(|start| AddressRange::sized(start, symbol.size.max(1)).contains(address))
            };
            let is_usable = |symbol: &&Symbol| {
                symbol.uniqueness == Uniqueness::InIndex && symbol.name.len() <= DATA_NAME_LENGTH
            };
            own.iter()
                .filter(holds)
                .find(is_usable)
                .and_then(|symbol| Anchor::at(symbol, address))
                .or_else(|| text_anchor(target, address))
        }
        (true, false, Some(section)) => module_data_anchor(target, section.range, address)?,
        (false, false, _) if target.kernel_index().image().kind == ImageKind::Kernel => {
            return Ok(Err(Unavailable::Lacks(Feature::DataSymbols)));
        }
        _ => None,
    };
    Ok(anchor.map(|anchor| Source::Symbol(anchor.symbol, anchor.offset)).ok_or(Unavailable::NoAnchor))
}

/// The `@SYMBOL` whose address is that of the per-CPU variable at `address`.
pub(crate) fn per_cpu_source(
    target: &Target<'_>,
    address: Address,
    owner: AddressOwner,
) -> Result<std::result::Result<Source, Unavailable>> {
    let named =
        per_cpu_anchor(target, address, owner)?.filter(|anchor| anchor.symbol.len() <= DATA_NAME_LENGTH);
    let moves_with_text = is_in_vmlinux(target, owner) && !is_fixed_per_cpu(target, address, owner);
    let anchor = named.or_else(|| text_anchor(target, address).filter(|_| moves_with_text));
    Ok(anchor.map(|anchor| Source::Symbol(anchor.symbol, anchor.offset)).ok_or(Unavailable::NoAnchor))
}

/// Before Linux 6.15, x86-64 numbers its per-CPU variables from 0, and KASLR leaves them there.
pub(crate) fn is_fixed_per_cpu(target: &Target<'_>, address: Address, owner: AddressOwner) -> bool {
    is_in_vmlinux(target, owner) && Some(address) < target.index.image().text_start
}

/// Whether `owner` is a vmlinux in the target's own index.
pub(crate) fn is_in_vmlinux(target: &Target<'_>, owner: AddressOwner) -> bool {
    match owner {
        AddressOwner::Object(id) => id.0 == 0 && target.index.image().kind == ImageKind::Kernel,
        _ => target.kind() == ImageKind::Kernel,
    }
}

/// The per-CPU variable that holds `address`, if kallsyms has its name just once.
fn per_cpu_anchor(target: &Target<'_>, address: Address, owner: AddressOwner) -> Result<Option<Anchor>> {
    let Some((name, start)) =
        target.per_cpu_variable_at(address).filter(|_| target.has(Feature::DataSymbols))
    else {
        return Ok(None);
    };
    let is_unique = matches!(&target.index.symbols_named(&name)?[..], [only] if only.uniqueness == Uniqueness::InIndex)
        && (is_in_vmlinux(target, owner) || is_unique_beside_kernel(target, &name)?);
    Ok((is_unique && is_identifier(&name))
        .then(|| Anchor { symbol: name, offset: address.offset_from(start) }))
}

/// `@SYMBOL` cannot name a module, so the symbol has to be unique in the whole kernel.
fn module_data_anchor(
    target: &Target<'_>,
    section: AddressRange,
    address: Address,
) -> Result<Option<Anchor>> {
    let mut candidates = Vec::new();
    target.index.symbols_downward(section, |symbol| {
        let is_usable = symbol.uniqueness == Uniqueness::InIndex && symbol.name.len() <= DATA_NAME_LENGTH;
        candidates.extend(Anchor::at(&symbol, address).filter(|_| is_usable));
        true
    })?;
    candidates.sort_by_key(|anchor| (anchor.offset < 0, anchor.offset.unsigned_abs()));
    for anchor in candidates {
        if is_unique_beside_kernel(target, &anchor.symbol)? {
            return Ok(Some(anchor));
        }
    }
    Ok(None)
}

/// An index of one module knows of no other names, and has to ask its kernel's.
pub(crate) fn is_unique_beside_kernel(target: &Target<'_>, name: &str) -> Result<bool> {
    let Some(kernel) = target.kernel else { return Ok(target.index.image().kind == ImageKind::Kernel) };
    for symbol in kernel.symbols_named(name)? {
        if kernel.object(symbol.object)?.name != target.object.name {
            return Ok(false);
        }
    }
    Ok(true)
}
