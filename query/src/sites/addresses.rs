//! Sites that are given by a number: `FUNC+OFFSET`, or a bare address.

use probedex_schema::{Address, FileOffset, ImageKind, Point, Refusal, SymbolKind};

use super::entries::{entry_sites, site_at_address};
use super::rules::Finder;
use crate::error::{Error, Result};
use crate::reason::SiteReason;
use crate::site::Site;
use crate::spec::FunctionSpec;
use crate::target::{Target, line_in};

/// The site `offset` bytes into each body that `spec` names.
///
/// A name can have several bodies, and the offset need not suit them all. An offset that is past the end
/// or inside an instruction is an error only if it misses them all.
pub(super) fn offset_sites(finder: Finder<'_>, spec: &FunctionSpec, offset: u64) -> Result<Vec<Site>> {
    let target = finder.target;
    let entries = entry_sites(finder, spec, false).map_err(|error| match error {
        Error::OnlyInlined { name } => Error::OffsetInInlined { name },
        other => other,
    })?;
    // An offset from a label such as `_stext` can lead anywhere.
    let is_label =
        target.index.symbols_named(&spec.text)?.iter().any(|symbol| symbol.kind == SymbolKind::Label);
    let (mut sites, mut failure) = (Vec::new(), None);
    for entry in entries {
        let start = entry.point.address;
        let is_skipped = matches!(
            entry.obstacle,
            Some(SiteReason::Continuation | SiteReason::Wrapper | SiteReason::Resolver)
        );
        let size = target.code_at(start)?.map_or(0, |code| code.unpadded().size());
        let site = if offset == 0 || is_skipped {
            entry
        } else if is_label {
            site_at_address(finder, start.plus(offset))?
        } else if offset < size {
            site_in_body(finder, entry, start.plus(offset))?
        } else {
            failure = failure.or(Some(Error::PastTheEnd { place: format!("{}+{offset}", spec.text), size }));
            continue;
        };
        let spell = |boundary: Address| format!("{}+{}", spec.text, boundary.offset_from(start));
        failure = failure.or(boundary_error(target, &site, spell)?);
        sites.push(site);
    }
    // Where the offset is an instruction of one body, that it misses a namesake is not the reason to give.
    let misses = |site: &Site| match site.obstacle {
        Some(SiteReason::Refused(refusal)) => {
            matches!(refusal, Refusal::InsideInstruction | Refusal::Padding)
        }
        other => other.is_some(),
    };
    match failure {
        Some(error) if sites.iter().all(misses) => Err(error),
        _ => Ok(sites),
    }
}

/// The site at `address`, with the variables of the body that starts at `entry`, whatever is inlined there.
fn site_in_body(finder: Finder<'_>, entry: Site, address: Address) -> Result<Site> {
    let line = match &entry.scope {
        Some(scope) => line_in(finder.target, &scope.instance, address)?,
        None => None,
    };
    let site = Site::at(Point::last(address), entry.scope, finder.rules.refusal_at(address)?);
    Ok(Site { line, alias: entry.alias, ..site })
}

/// The site at `number`, which is a kernel address or an offset in a program's file.
pub(super) fn site_at_number(finder: Finder<'_>, number: u64) -> Result<Site> {
    let target = finder.target;
    let address = if target.kind() == ImageKind::Program {
        target.address_at(FileOffset(number))
    } else {
        Some(Address(number))
    };
    let code = address.map(|address| target.code_at(address)).transpose()?.flatten();
    let address = address.filter(|_| code.is_some()).ok_or_else(|| Error::NotCode(format!("{number:#x}")))?;
    let site = site_at_address(finder, address)?;
    let spell =
        |boundary: Address| format!("{:#x}", number.wrapping_add_signed(boundary.offset_from(address)));
    boundary_error(target, &site, spell)?.map_or(Ok(site), Err)
}

/// If `site` is inside an instruction, the error that names the boundaries on either side. `spell` writes
/// an address as the spec does.
fn boundary_error(
    target: &Target<'_>,
    site: &Site,
    spell: impl Fn(Address) -> String,
) -> Result<Option<Error>> {
    let address = site.point.address;
    let is_inside = site.obstacle == Some(SiteReason::Refused(Refusal::InsideInstruction));
    let Some(code) = target.code_at(address)?.filter(|_| is_inside) else { return Ok(None) };
    let before = code.instructions().take_while(|&start| start < address).last().unwrap_or(code.address);
    let end = code.unpadded().end;
    let after = code.instructions().find(|&start| start > address).unwrap_or(end);
    Ok(Some(Error::InsideInstruction { place: spell(address), before: spell(before), after: spell(after) }))
}
