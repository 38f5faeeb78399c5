//! Filters on names, which a flag can give any number of.

use anyhow::Result;
use probedex_query::Filter;

use crate::errors::UserText;

/// The filter that passes whatever one of `texts` passes.
pub fn any_of<'t>(texts: impl IntoIterator<Item = &'t String>) -> Result<Filter> {
    let filters = texts.into_iter().map(|text| UserText::argument(text).parse(Filter::parse));
    Ok(Filter::any(filters.collect::<Result<Vec<_>>>()?))
}

/// The same where an empty text, as a bare `-F` gives, is no filter at all.
pub fn any_given(texts: &[String]) -> Result<Option<Filter>> {
    let mut given = texts.iter().filter(|text| !text.is_empty()).peekable();
    if given.peek().is_some() { any_of(given).map(Some) } else { Ok(None) }
}
