//! The files under `events/` that describe how records are laid out.

use std::path::Path;

use probedex_query::{EventFormat, RingBuffer};

use crate::error::{Error, Result};
use crate::names::EventName;
use crate::tracefs::Tracefs;

impl Tracefs {
    /// The layout of the ring buffer's pages. Nothing in tracefs gives the byte order, so a copy from
    /// another machine is taken to have this machine's.
    pub fn ring_buffer(&self) -> Result<RingBuffer> {
        let header_page = self.read_description("header_page")?;
        let header_event = self.read_description("header_event")?;
        let (word_size, page_size) = word_and_page_size(&header_page).ok_or(Error::BadPageHeader)?;
        let big_endian = cfg!(target_endian = "big");
        Ok(RingBuffer { big_endian, word_size, page_size, header_page, header_event })
    }

    /// Every event, tracepoints included, sorted by group and name.
    pub fn events(&self) -> Result<Vec<EventName>> {
        let (top, mut events) = (self.path("events"), Vec::new());
        for group in folder_names(&top)? {
            let names = folder_names(&top.join(&group))?;
            events.extend(names.into_iter().map(|event| EventName { group: group.clone(), event }));
        }
        Ok(events)
    }

    /// The `format` file of an event.
    pub fn format(&self, EventName { group, event }: EventName) -> Result<EventFormat> {
        Ok(EventFormat { text: self.read_description(&format!("{group}/{event}/format"))?, group, event })
    }

    fn read_description(&self, name: &str) -> Result<String> {
        let path = Path::new("events").join(name);
        let text = self.read(&path)?;
        if text.is_empty() { Err(Error::EmptyFile { path: self.path(path) }) } else { Ok(text) }
    }
}

/// In `header_page`, the field `commit` is a `long`, and the field `data` runs to the end of the page.
fn word_and_page_size(header_page: &str) -> Option<(u8, u32)> {
    let number = |field: &str, key: &str| {
        let (_, rest) = header_page.split_once(&format!(" {field};"))?.1.split_once(&format!("\t{key}:"))?;
        rest.split_once(';')?.0.parse::<u32>().ok()
    };
    let page_size = number("data", "offset")?.checked_add(number("data", "size")?)?;
    Some((number("commit", "size")?.try_into().ok()?, page_size))
}

/// The names of the folders in `parent`, sorted.
fn folder_names(parent: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in parent.read_dir().map_err(|error| Error::cannot_open(parent, error))? {
        let entry = entry.map_err(Error::Listing)?;
        let kind = entry.file_type().map_err(Error::Listing)?;
        let is_folder = kind.is_dir() || kind.is_symlink() && entry.path().is_dir();
        if is_folder && let Ok(name) = entry.file_name().into_string() {
            names.push(name);
        }
    }
    names.sort();
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::FakeTracefs;

    #[test]
    fn the_page_header_gives_the_sizes_of_a_word_and_a_page() {
        let header = |word: u32, data: u32| {
            format!(
                "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n\
                 \tfield: local_t commit;\toffset:8;\tsize:{word};\tsigned:1;\n\
                 \tfield: char data;\toffset:{};\tsize:{data};\tsigned:0;\n",
                8 + word
            )
        };
        assert_eq!(word_and_page_size(&header(8, 4080)), Some((8, 4096)));
        assert_eq!(word_and_page_size(&header(4, 65524)), Some((4, 65536)));
        assert_eq!(word_and_page_size("something else"), None);
    }

    #[test]
    fn events_are_the_folders_two_levels_down_and_an_empty_format_is_an_error() {
        let files = [("events/b/x/format", ""), ("events/a/y/format", "name: y\n"), ("events/a/enable", "0")];
        let fake = FakeTracefs::with(&files);
        let [first, second] = fake.tracefs.events().unwrap().try_into().unwrap();
        assert_eq!(fake.tracefs.format(first).unwrap().text, "name: y\n");
        assert!(matches!(fake.tracefs.format(second), Err(Error::EmptyFile { .. })));
    }
}
