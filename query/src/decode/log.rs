//! Joining the lines of a log into boots, stack traces and register dumps. It knows no index.

use std::ops::Range;

use probedex_schema::Arch;

use super::instruction::CodeBytes;
use super::mentions::{Mention, Place, Role, find_mentions};
use super::registers::{Registers, unwrapped, wrapped_name};
use super::statements::{Statement, statement};

/// No dump has this many lines after its program counter, even with the blank lines that a mail can add.
const DUMP_LINES: usize = 48;
/// How many frames with a `?` are passed over in the search for a real one.
const STALE_FRAMES: usize = 16;

/// What the log says of one run of a kernel.
#[derive(Clone, Debug, Default)]
pub(super) struct Boot {
    pub(super) release: Option<String>,
    pub(super) build_id: Option<String>,
    pub(super) slide: Option<u64>,
}

/// A mention, with what the lines around it say.
pub(super) struct LogFrame<'t> {
    pub(super) mention: Mention<'t>,
    /// Where its line is in the part, with its line end.
    pub(super) line: Range<usize>,
    /// Its position in [`Part::boots`].
    pub(super) boot: usize,
}

/// A register dump, with the rest of its report.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Dump {
    pub(super) registers: Registers,
    pub(super) fault: Option<u64>,
    pub(super) code: Option<CodeBytes>,
}

/// What some lines of a log hold.
#[derive(Default)]
pub(super) struct Part<'t> {
    pub(super) frames: Vec<LogFrame<'t>>,
    pub(super) boots: Vec<Boot>,
    /// The dumps that have ended, each with the number of its frame in the whole log, and the position in the
    /// text at which it has ended.
    pub(super) dumps: Vec<(usize, usize, Dump)>,
}

struct OpenDump {
    dump: Dump,
    frame: usize,
    lines: usize,
    /// The end of the last of its lines in the current part.
    end: usize,
    /// The register whose value is due at the start of the next line.
    wrapped: Option<String>,
}

/// What is carried from one line to the next.
pub(super) struct LogReader {
    arch: Arch,
    is_kernel: bool,
    boot: Boot,
    frames_read: usize,
    /// The address that the title of the current report gives.
    fault: Option<u64>,
    dump: Option<OpenDump>,
    /// The name and the offset of the last program counter.
    program_counter: Option<(String, u64)>,
    in_trace: bool,
    follows_exception_entry: bool,
    /// The first frames of the current part that come after the last title, and after the last KASLR offset.
    since_title: usize,
    since_slide: usize,
}

impl LogReader {
    pub(super) fn new(arch: Arch, is_kernel: bool) -> Self {
        Self {
            arch,
            is_kernel,
            boot: Boot::default(),
            frames_read: 0,
            fault: None,
            dump: None,
            program_counter: None,
            in_trace: false,
            follows_exception_entry: false,
            since_title: 0,
            since_slide: 0,
        }
    }

    /// Reads the next lines of the log.
    pub(super) fn read<'t>(&mut self, text: &'t str, is_last: bool) -> Part<'t> {
        let mut part = Part { boots: vec![self.boot.clone()], ..Part::default() };
        (self.since_title, self.since_slide) = (0, 0);
        self.dump.iter_mut().for_each(|open| open.end = 0);
        let (mut start, mut mentions) = (0, Vec::new());
        for line in text.split_inclusive('\n') {
            let span = start..start + line.len();
            start = span.end;
            let joined = self.dump.as_mut().and_then(|open| unwrapped(&open.wrapped.take()?, line));
            if joined.is_none() {
                find_mentions(line, &mut mentions);
            }
            // A long list of addresses is read much faster without this search.
            let is_only_a_frame = mentions.first().is_some_and(|first| first.span.len() == line.trim().len());
            if !is_only_a_frame && let Some(statement) = statement(line) {
                self.take_statement(statement, &mut part);
            }
            for mention in mentions.drain(..) {
                self.take_mention(mention, span.clone(), &mut part);
            }
            if let Some(open) = &mut self.dump {
                open.lines += 1;
                open.wrapped = wrapped_name(line).map(Into::into);
                if open.dump.registers.read_line(joined.as_deref().unwrap_or(line), self.arch) {
                    open.end = span.end;
                }
                if open.lines > DUMP_LINES {
                    self.end_dump(&mut part);
                }
            }
        }
        if is_last {
            self.end_dump(&mut part);
        }
        self.boot = part.boots.last().cloned().unwrap_or_default();
        part
    }

    fn take_statement(&mut self, statement: Statement<'_>, part: &mut Part<'_>) {
        let mut boot = part.boots.last().cloned().unwrap_or_default();
        self.follows_exception_entry = false;
        match statement {
            Statement::Boot => {
                part.boots.push(Boot::default());
                (self.since_title, self.since_slide) = (part.frames.len(), part.frames.len());
            }
            Statement::Title(fault) => {
                self.end_dump(part);
                (self.fault, self.in_trace, self.since_title) = (fault, false, part.frames.len());
                self.program_counter = None;
            }
            // The title of a WARN has a frame, and comes before this line.
            Statement::Build { release, build_id } => {
                let build_id = build_id.map(String::from);
                let is_another =
                    boot.release.is_some_and(|known| known != release || boot.build_id != build_id);
                let slide = boot.slide.filter(|_| !is_another);
                let from = if is_another { Some(self.since_title) } else { None };
                part.amend_boot(Boot { release: Some(release.into()), build_id, slide }, from);
                self.since_title = part.frames.len();
            }
            // A panic prints the offset last, so it holds for the frames before it.
            Statement::Slide(slide) => {
                let is_another = boot.slide.replace(slide).is_some_and(|known| known != slide);
                part.amend_boot(boot, if is_another { Some(self.since_slide) } else { None });
                self.since_slide = part.frames.len();
            }
            Statement::Code(code) => {
                if let Some(open) = &mut self.dump {
                    open.dump.code.get_or_insert(code);
                    // arm64 prints the code last, after the stack trace.
                    if self.arch == Arch::Arm64 {
                        self.end_dump(part);
                    }
                }
            }
            Statement::UserRegisters => self.end_dump(part),
            Statement::TraceStart => {
                self.in_trace = true;
                if self.arch != Arch::Arm64 {
                    self.end_dump(part);
                }
            }
            Statement::ReportEnd => {
                self.end_dump(part);
                (self.fault, self.in_trace) = (None, false);
            }
        }
    }

    fn take_mention<'t>(&mut self, mut mention: Mention<'t>, line: Range<usize>, part: &mut Part<'t>) {
        // x86 has no frame among its registers. Those after one are of another dump, whose head was cut out.
        let is_past_registers =
            self.arch == Arch::X86_64 && matches!(mention.place, Place::Symbol { size: Some(_), .. });
        if mention.role == Role::ProgramCounter || is_past_registers {
            self.end_dump(part);
        }
        match mention.place {
            // A trace ends with the registers of the program that entered the kernel.
            Place::Address(address) if mention.role != Role::Alone && self.is_in_user_space(address) => {
                return;
            }
            Place::Address(_) if mention.role == Role::Alone && self.in_trace && !mention.is_doubtful => {
                mention.role = Role::Caller;
            }
            Place::Symbol { name, offset, .. } => {
                // arm64's trace starts with the program counter again. Nothing returns to a function's start.
                let is_repeat =
                    self.program_counter.as_ref().is_some_and(|(at, by)| at == name && *by == offset);
                let was_interrupted = self.follows_exception_entry && mention.is_reliable;
                if mention.role == Role::ProgramCounter {
                    self.program_counter = Some((name.into(), offset));
                } else if is_repeat || was_interrupted || offset == 0 {
                    mention.role = Role::Running;
                }
                let callee =
                    part.frames.iter().rev().take(STALE_FRAMES).find(|frame| frame.mention.is_reliable);
                self.follows_exception_entry = mention.is_reliable
                    && matches!(callee.map(|frame| frame.mention.place),
                        Some(Place::Symbol { name: callee, .. }) if is_exception_entry(name, callee));
            }
            _ => {}
        }
        if mention.role == Role::ProgramCounter {
            let dump = Dump { fault: self.fault.take(), ..Dump::default() };
            self.dump =
                Some(OpenDump { dump, frame: self.frames_read, lines: 0, end: line.end, wrapped: None });
        } else if let Some(open) = &mut self.dump
            && self.arch == Arch::Arm64
            && self.in_trace
        {
            // A trace of any length stands between arm64's registers and its code.
            open.lines = 0;
        }
        part.frames.push(LogFrame { mention, line, boot: part.boots.len() - 1 });
        self.frames_read += 1;
    }

    fn is_in_user_space(&self, address: u64) -> bool {
        self.is_kernel && matches!(self.arch, Arch::X86_64 | Arch::Arm64) && address >> 63 == 0
    }

    fn end_dump(&mut self, part: &mut Part<'_>) {
        if let Some(open) = self.dump.take().filter(|open| !open.dump.registers.is_empty()) {
            part.dumps.push((open.frame, open.end, open.dump));
        }
    }
}

impl Part<'_> {
    /// Replaces what is known of the current boot. With `from`, the frames from that one on turn out to belong to
    /// another boot than those before.
    fn amend_boot(&mut self, boot: Boot, from: Option<usize>) {
        match from {
            Some(from) => self.frames[from..].iter_mut().for_each(|frame| frame.boot = self.boots.len()),
            None => drop(self.boots.pop()),
        }
        self.boots.push(boot);
    }
}

/// Whether `name` is where the processor goes on an interrupt or a fault, and `callee` is its handler. The next frame
/// of a saved trace is then the instruction that was interrupted, and no return address.
fn is_exception_entry(name: &str, callee: &str) -> bool {
    // x86's `asm_exc_page_fault` calls `exc_page_fault`, which can leave by a tail call. arm64's `el1h_64_irq` calls
    // `el1h_64_irq_handler`.
    match name.strip_prefix("asm_") {
        Some(handler) => {
            let is_entry =
                ["exc_", "sysvec_", "common_interrupt"].iter().any(|start| handler.starts_with(start));
            is_entry && (callee == handler || callee.starts_with("irqentry_"))
        }
        None => name.starts_with("el1") && callee.strip_suffix("_handler") == Some(name),
    }
}

#[cfg(test)]
mod tests {
    use probedex_schema::Register;

    use super::Role::{Caller, ProgramCounter, Running};
    use super::*;

    fn roles(arch: Arch, text: &str) -> Vec<Role> {
        LogReader::new(arch, true).read(text, true).frames.iter().map(|frame| frame.mention.role).collect()
    }

    #[test]
    fn an_interrupted_instruction_is_no_return_address() {
        let arm64 = "pc : f+0x4/0x20\nCall trace:\n f+0x4/0x20\n el1h_64_irq_handler+0x4/0x8\n el1h_64_irq+0x64/0x68\n g+0x8/0x20\n h+0x8/0x20\n";
        assert_eq!(roles(Arch::Arm64, arm64), [ProgramCounter, Running, Caller, Caller, Running, Caller]);
        let x86 = " ? asm_exc_page_fault+0x26/0x30\n g+0x8/0x20\nRIP: 0033:0x7f0000001000\n";
        assert_eq!(roles(Arch::X86_64, x86), [Caller, Caller]);
    }

    #[test]
    fn a_program_counter_means_nothing_to_the_next_report() {
        let text = "RIP: 0010:f+0x5/0x20\nBUG: KASAN: use-after-free\n f+0x5/0x20\n";
        assert_eq!(roles(Arch::X86_64, text), [ProgramCounter, Caller]);
    }

    #[test]
    fn an_offset_holds_for_the_frames_of_its_own_panic() {
        let text = "f+0x1/0x2\nKernel Offset: 0x1000\nf+0x1/0x2\nKernel Offset: 0x2000\nLinux version 6\nf+0x1/0x2\n";
        let part = LogReader::new(Arch::X86_64, true).read(text, true);
        let slides: Vec<_> = part.frames.iter().map(|frame| part.boots[frame.boot].slide).collect();
        assert_eq!(slides, [Some(0x1000), Some(0x2000), None]);
    }

    #[test]
    fn a_dump_can_span_parts_and_takes_no_register_of_the_next() {
        let mut reader = LogReader::new(Arch::X86_64, true);
        let first = "BUG: kernel NULL pointer dereference, address: 18\nRIP: 0010:f+0x1/0x2\n";
        assert!(reader.read(first, false).dumps.is_empty());
        let second = "RDI: 0000000000000005\nRIP: 0033:0x7f0000001000\nRSI: 0000000000000004\n";
        let [(0, 22, dump)] = &reader.read(second, true).dumps[..] else { panic!() };
        let registers = [5, 4].map(|number| dump.registers.get(Register(number)));
        assert_eq!((dump.fault, registers), (Some(0x18), [Some(5), None]));
    }
}
