//! Reading formats from a tracefs, or from a copy of one.

use std::path::Path;

use anyhow::{Context, Result, bail};
use probedex_query::{EventFormat, RingBuffer};

use crate::live::event::{any_of, passes};
use crate::live::refusal;
use crate::live::tracefs::Tracefs;

/// Nothing in tracefs gives the byte order, so a copy counts as having this machine's.
pub fn ring_buffer(tracefs: &Tracefs) -> Result<RingBuffer> {
    let (header_page, header_event) = (read(tracefs, "header_page")?, read(tracefs, "header_event")?);
    let number = |field: &str, key: &str| {
        let (_, rest) = header_page.split_once(&format!(" {field};"))?.1.split_once(&format!("\t{key}:"))?;
        rest.split_once(';')?.0.parse::<u32>().ok()
    };
    let sizes = || {
        let page_size = number("data", "offset")?.checked_add(number("data", "size")?)?;
        Some((number("commit", "size")?.try_into().ok()?, page_size))
    };
    let (word_size, page_size) =
        sizes().context("events/header_page does not describe a ring buffer's page")?;
    Ok(RingBuffer {
        big_endian: cfg!(target_endian = "big"),
        word_size,
        page_size,
        header_page,
        header_event,
    })
}

/// The formats of the events that pass one of `filters`, each of which has to pass some.
pub fn formats(tracefs: &Tracefs, filters: &[String]) -> Result<Vec<EventFormat>> {
    let mut events = Vec::new();
    for group in folders_in(&tracefs.path("events"))? {
        let names = folders_in(&tracefs.path("events").join(&group))?;
        events.extend(names.into_iter().map(|event| (group.clone(), event)));
    }
    for text in filters {
        let filter = any_of(std::slice::from_ref(text))?;
        if !events.iter().any(|(group, event)| passes(&filter, group, event)) {
            bail!("no event in {} matches {text}", tracefs.path("events").display());
        }
    }
    let filter = any_of(filters)?;
    events.retain(|(group, event)| passes(&filter, group, event));
    let format = |(group, event): (String, String)| {
        Ok(EventFormat { text: read(tracefs, &format!("{group}/{event}/format"))?, group, event })
    };
    events.into_iter().map(format).collect()
}

fn read(tracefs: &Tracefs, name: &str) -> Result<String> {
    let path = Path::new("events").join(name);
    let text = tracefs.read(&path)?;
    if text.is_empty() {
        let path = tracefs.path(path);
        bail!(
            "{} is empty; tracefs gives its files a size of 0, so copy them with cat, not tar",
            path.display()
        );
    }
    Ok(text)
}

/// Their names, sorted.
fn folders_in(parent: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in parent.read_dir().map_err(|error| refusal::of_file(parent, &error))? {
        let entry = entry?;
        let is_folder =
            entry.file_type()?.is_dir() || entry.file_type()?.is_symlink() && entry.path().is_dir();
        names.extend(entry.file_name().into_string().ok().filter(|_| is_folder));
    }
    names.sort();
    Ok(names)
}
