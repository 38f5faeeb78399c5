//! The sites of SDT markers, which a program declares with `DTRACE_PROBE` or `STAP_PROBE`.

use std::sync::Arc;

use super::entries::site_at_address;
use super::rules::Finder;
use crate::error::{Error, Result};
use crate::site::Site;
use crate::spec::Glob;

/// The site of each marker that the globs match. If there is none, the error lists the program's markers.
pub(super) fn marker_sites(finder: Finder<'_>, provider: Option<&Glob>, name: &Glob) -> Result<Vec<Site>> {
    let all = finder.target.index.markers()?;
    let mut sites = Vec::new();
    for marker in all.iter().filter(|marker| {
        provider.is_none_or(|glob| glob.matches(&marker.provider)) && name.matches(&marker.name)
    }) {
        sites.push(Site {
            marker: Some(Arc::new(marker.clone())),
            ..site_at_address(finder, marker.address)?
        });
    }
    if !sites.is_empty() {
        return Ok(sites);
    }
    let mut known: Vec<String> =
        all.iter().map(|marker| format!("sdt_{}:{}", marker.provider, marker.name)).collect();
    known.sort_unstable();
    known.dedup();
    Err(Error::NoSuchMarker { known })
}
