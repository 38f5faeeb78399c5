//! SDT markers.

use std::sync::Arc;

use super::Candidate;
use crate::error::{Error, Result};
use crate::{Glob, Target};

impl Target<'_> {
    pub(super) fn markers(&self, provider: Option<&Glob>, name: &Glob) -> Result<Vec<Candidate>> {
        let all = self.index.markers()?;
        let mut candidates = Vec::new();
        for marker in all.iter().filter(|marker| {
            provider.is_none_or(|glob| glob.matches(&marker.provider)) && name.matches(&marker.name)
        }) {
            candidates.push(Candidate {
                marker: Some(Arc::new(marker.clone())),
                ..self.at_address(marker.address)?
            });
        }
        if !candidates.is_empty() {
            return Ok(candidates);
        }
        let mut known: Vec<String> =
            all.iter().map(|marker| format!("sdt_{}:{}", marker.provider, marker.name)).collect();
        known.sort_unstable();
        known.dedup();
        Err(Error::NoSuchMarker { known })
    }
}
