//! One line for each event.
//!
//! A busy trace has millions, so all that depends only on the site or the thread is put together once.

use std::io::Write;

use anyhow::Result;
use probedex_query::{Datum, RecordedValue};
use probedex_trace::{Comm, Event, TracedSite};

use super::stacks::{StackJson, write_stack};
use crate::output::json_into;
use crate::output::terminal::printable;
use crate::render::datum::DatumJson;

/// The parts of a line that are the same for every event of a site.
struct Template {
    /// From the event's name up to its first value.
    label: Vec<u8>,
    /// What comes before each value.
    prefixes: Vec<Vec<u8>>,
}

pub struct EventLines {
    is_json: bool,
    templates: Vec<Template>,
    /// The thread of the event before, and its part of the line.
    thread: Option<(Comm, u32)>,
    thread_text: Vec<u8>,
    line: Vec<u8>,
}

/// What to call each value. `$retval=3` says more than `arg1=3`, unless another value would have that name too.
fn names_of<'s>(site: &'s TracedSite<'_>) -> Vec<&'s str> {
    let plain = |value: &'s RecordedValue| {
        if value.has_name { value.name.as_str() } else { value.expression.as_str() }
    };
    let is_shared = |name| site.values().filter(|other| plain(other) == name).count() > 1;
    site.values()
        .map(|value| if is_shared(plain(value)) { value.name.as_str() } else { plain(value) })
        .collect()
}

impl Template {
    fn text(site: &TracedSite<'_>) -> Self {
        let prefixes = names_of(site).into_iter().map(|name| format!(" {}=", printable(name)).into_bytes());
        Self { label: printable(&site.event).as_bytes().into(), prefixes: prefixes.collect() }
    }

    fn json(site: &TracedSite<'_>) -> Result<Self> {
        let (mut label, own) = (Vec::new(), &site.frames[0]);
        let texts = [
            ("event", Some(site.event.as_str())),
            ("function", own.function.as_deref()),
            ("file", own.file.as_deref()),
        ];
        for (key, text) in texts {
            write!(label, ",\"{key}\":")?;
            json_into(&mut label, &text)?;
        }
        label.extend(b",\"line\":");
        json_into(&mut label, &own.line)?;
        label.extend(b",\"values\":{");
        let mut prefixes = Vec::new();
        for name in names_of(site) {
            let mut prefix = if prefixes.is_empty() { Vec::new() } else { vec![b','] };
            json_into(&mut prefix, &name)?;
            prefix.push(b':');
            prefixes.push(prefix);
        }
        Ok(Self { label, prefixes })
    }
}

/// Adds `number`, with `padding` in front up to `width` characters.
fn push_number(line: &mut Vec<u8>, number: u64, width: usize, padding: u8) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    line.resize(line.len() + width.saturating_sub(digits.len()), padding);
    line.extend_from_slice(digits.as_bytes());
}

const NANOSECONDS: u64 = 1_000_000_000;

impl EventLines {
    pub fn new(sites: &[TracedSite<'_>], is_json: bool) -> Result<Self> {
        let template = |site| if is_json { Template::json(site) } else { Ok(Template::text(site)) };
        let templates = sites.iter().map(template).collect::<Result<_>>()?;
        Ok(Self { is_json, templates, thread: None, thread_text: Vec::new(), line: Vec::new() })
    }

    /// The line for `event`, with its end.
    pub fn line(&mut self, event: &Event) -> Result<&[u8]> {
        if self.thread != Some((event.comm, event.pid)) {
            self.describe_thread(event)?;
        }
        self.line.clear();
        if self.is_json {
            self.json(event)?
        } else {
            self.text(event)?
        }
        Ok(&self.line)
    }

    fn describe_thread(&mut self, &Event { comm, pid, .. }: &Event) -> Result<()> {
        self.thread = Some((comm, pid));
        self.thread_text.clear();
        let name = String::from_utf8_lossy(comm.as_bytes());
        if self.is_json {
            write!(self.thread_text, ",\"pid\":{pid},\"comm\":")?;
            json_into(&mut self.thread_text, &name)
        } else {
            Ok(write!(self.thread_text, " {:>15} {pid:<7} ", printable(&name))?)
        }
    }

    /// `   12.345678             cat 123     vfs_read count=4096`
    fn text(&mut self, event: &Event) -> Result<()> {
        let (line, template) = (&mut self.line, &self.templates[event.site]);
        push_number(line, event.time / NANOSECONDS, 5, b' ');
        line.push(b'.');
        push_number(line, event.time % NANOSECONDS / 1000, 6, b'0');
        line.extend_from_slice(&self.thread_text);
        if let Some(goroutine) = event.goroutine {
            write!(line, "goroutine {goroutine:<4} ")?;
        }
        line.extend_from_slice(&template.label);
        for (prefix, value) in template.prefixes.iter().zip(&event.values) {
            line.extend_from_slice(prefix);
            match *value {
                // The commonest case need not go through `Display`.
                Datum::Integer(number @ 0..=0xffff_ffff_ffff_ffff) => {
                    push_number(line, number as u64, 0, b' ')
                }
                _ => write!(line, "{value}")?,
            }
        }
        line.push(b'\n');
        event.stack.iter().try_for_each(|stack| write_stack(line, stack))
    }

    fn json(&mut self, event: &Event) -> Result<()> {
        let (line, template) = (&mut self.line, &self.templates[event.site]);
        line.extend_from_slice(b"{\"time\":");
        push_number(line, event.time / NANOSECONDS, 0, b' ');
        line.push(b'.');
        push_number(line, event.time % NANOSECONDS, 9, b'0');
        line.extend_from_slice(b",\"cpu\":");
        push_number(line, event.cpu.into(), 0, b' ');
        line.extend_from_slice(&self.thread_text);
        if let Some(goroutine) = event.goroutine {
            write!(line, ",\"goroutine\":{goroutine}")?;
        }
        line.extend_from_slice(&template.label);
        for (prefix, value) in template.prefixes.iter().zip(&event.values) {
            line.extend_from_slice(prefix);
            json_into(line, &DatumJson(value))?;
        }
        line.push(b'}');
        match &event.stack {
            // The stack's keys join the event's, and its closing brace is the event's too.
            Some(stack) => {
                let opening_brace = line.len();
                json_into(line, &StackJson::new(stack))?;
                line[opening_brace] = b',';
            }
            None => line.push(b'}'),
        }
        line.push(b'\n');
        Ok(())
    }
}
