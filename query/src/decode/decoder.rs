//! Decoding a log, one part at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use probedex_schema::{Address, Arch, ImageKind};

use super::fault::{FaultingAccess, explain};
use super::log::{Boot, Dump, LogFrame, LogReader};
use super::mentions::{ObjectName, Place, Role};
use super::objects::{LoggedObject, Objects, Spot};
use super::registers::Registers;
use super::undecoded::Undecoded;
use super::variables::{FrameVariables, variables_at};
use super::words::plain_text;
use crate::error::Result;
use crate::symbolize::Stack;

/// A log can name any number of modules, and each new name costs a search for its file.
const MOST_OBJECTS: usize = 4096;
const REMEMBERED_FAULTS: usize = 64;

/// A frame of the log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DecodedFrame {
    /// Where the part has its text.
    pub span: Range<usize>,
    /// Where the part has its line, with the line end.
    pub line: Range<usize>,
    /// Whether it was taken for a return address, so that its line is that of the call.
    pub is_return_address: bool,
    /// False if the log marks it with `?`.
    pub is_reliable: bool,
    /// Its function and those that it is inlined in, or why they are not known.
    pub stack: std::result::Result<Stack, Undecoded>,
}

/// What a register dump shows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DecodedDump {
    /// The number of its program counter among all the frames of the log, from 0.
    pub frame: usize,
    /// The position in the part that follows its last line.
    pub end: usize,
    /// The variables of the innermost function, and then of each that it is inlined in.
    pub functions: Vec<FrameVariables>,
    /// The address that faulted.
    pub fault_address: Option<u64>,
    /// The pointers that lead there.
    pub accesses: Vec<FaultingAccess>,
}

/// What one part of a log holds, in the order of its text.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DecodedPart {
    /// The frames.
    pub frames: Vec<DecodedFrame>,
    /// The register dumps that end in this part.
    pub dumps: Vec<DecodedDump>,
    /// A release that the log names and that is not the index's, though every frame's size matches.
    pub other_release: Option<String>,
}

/// Where a frame is: the position of its object, and the places in that which it can mean.
type Located = std::result::Result<(usize, Spot), Undecoded>;

/// A decoded frame at the head of a register dump.
struct ProgramCounter {
    /// Its number among the mentions of the log, and among the frames that were reported.
    mention: usize,
    frame: usize,
    object: usize,
    address: Address,
    slide: Option<u64>,
}

/// Decodes the frames and register dumps of one log.
pub struct Decoder<'a> {
    source: &'a dyn Objects<'a>,
    /// Those that a frame with no tag may be in come first.
    objects: Vec<LoggedObject<'a>>,
    untagged: usize,
    modules: HashMap<String, Option<usize>>,
    reader: LogReader,
    mentions_read: usize,
    frames_reported: usize,
    program_counters: Vec<ProgramCounter>,
    /// The registers of the last few oopses. At the end of each, x86 prints those of its first one again.
    faults: VecDeque<(Address, Registers)>,
}

impl<'a> Decoder<'a> {
    /// A decoder that is at the start of a log.
    pub fn new(source: &'a dyn Objects<'a>) -> Self {
        let objects: Vec<_> = source.named().into_iter().map(LoggedObject::new).collect();
        let arch = objects.first().map_or(Arch::X86_64, |first| first.target.index.image().arch);
        let is_kernel = objects.iter().all(|object| object.target.kind() != ImageKind::Program);
        let modules = objects.iter().zip(0..).filter(|(object, _)| object.target.kind() == ImageKind::Module);
        let modules = modules.map(|(object, at)| (object.target.object.name.clone(), Some(at))).collect();
        Self {
            source,
            untagged: objects.len(),
            modules,
            objects,
            reader: LogReader::new(arch, is_kernel),
            mentions_read: 0,
            frames_reported: 0,
            program_counters: Vec::new(),
            faults: VecDeque::new(),
        }
    }

    /// Decodes the next whole lines. Larger parts are faster, and a panic's `Kernel Offset` reaches back only to the
    /// start of its own part.
    pub fn decode(&mut self, bytes: &[u8], is_last: bool) -> Result<DecodedPart> {
        let text = plain_text(bytes);
        let mut part = self.reader.read(&text, is_last);
        let mut located = Vec::with_capacity(part.frames.len());
        for frame in &mut part.frames {
            let found = self.locate(frame, &part.boots[frame.boot])?;
            // `? f+0x40/0x40` is mostly a pointer to the function after `f`, which was left on the stack.
            if let (Place::Symbol { offset, size, .. }, Ok((object, spot))) = (frame.mention.place, &found)
                && size == Some(offset)
                && self.objects[*object].follows_padding(spot[0])?
            {
                frame.mention.role = Role::Running;
            }
            located.push(found);
        }
        let other_release = self.check_releases(&part.frames, &part.boots, &mut located);
        let stacks = self.stacks(&part.frames, &located)?;

        let mut decoded = DecodedPart { other_release, ..DecodedPart::default() };
        for ((frame, located), stack) in part.frames.into_iter().zip(located).zip(stacks) {
            let LogFrame { mention, line, boot } = frame;
            if let (Role::ProgramCounter, Ok((object, spot)), Ok(_)) = (mention.role, located, &stack)
                && let [address] = spot[..]
            {
                let (mention, frame, slide) =
                    (self.mentions_read, self.frames_reported, part.boots[boot].slide);
                self.program_counters.push(ProgramCounter { mention, frame, object, address, slide });
            }
            self.mentions_read += 1;
            if stack.is_ok() || !mention.is_doubtful {
                self.frames_reported += 1;
                decoded.frames.push(DecodedFrame {
                    span: line.start + mention.span.start..line.start + mention.span.end,
                    line,
                    is_return_address: mention.role == Role::Caller,
                    is_reliable: mention.is_reliable,
                    stack,
                });
            }
        }
        for (mention, end, dump) in part.dumps {
            decoded.dumps.extend(self.decode_dump(mention, end, dump)?);
        }
        // Only the last can be the head of a dump that goes on in the next part.
        self.program_counters.drain(..self.program_counters.len().saturating_sub(1));
        Ok(decoded)
    }

    fn program_named(&self, name: &str) -> Option<usize> {
        let mut targets = self.objects[..self.untagged].iter().map(|object| &object.target);
        targets.position(|target| target.kind() == ImageKind::Program && target.object.name == name)
    }

    fn module_named(&mut self, name: &str) -> Option<usize> {
        if let Some(&known) = self.modules.get(name) {
            return known;
        }
        if self.modules.len() >= MOST_OBJECTS {
            return None;
        }
        let position = self.source.module(name).map(|target| {
            self.objects.push(LoggedObject::new(target));
            self.objects.len() - 1
        });
        self.modules.insert(name.into(), position);
        position
    }

    fn locate(&mut self, frame: &LogFrame<'_>, boot: &Boot) -> Result<Located> {
        let mention = &frame.mention;
        let (position, name) = match mention.object {
            Some(ObjectName::Module(name)) => (self.module_named(name), Some(name)),
            Some(ObjectName::Program(name)) => (self.program_named(name), Some(name)),
            None => (None, None),
        };
        let candidates = match (position, name) {
            (Some(position), _) => position..position + 1,
            (None, Some(name)) => return Ok(Err(Undecoded::NoObject(name.into()))),
            (None, None) => 0..self.untagged,
        };
        let mut failure = None;
        for position in candidates {
            match self.objects[position].locate(mention, boot)? {
                Ok(spot) => return Ok(Ok((position, spot))),
                Err(reason) if matches!(failure, None | Some(Undecoded::NoSymbol)) => failure = Some(reason),
                Err(_) => {}
            }
        }
        Ok(Err(failure.unwrap_or(Undecoded::NoSymbol)))
    }

    /// Another build can have some functions of the same size, with other lines. So where the log names another
    /// release and any frame fails to fit, none is decoded. If all fit, this returns that release.
    fn check_releases(
        &self,
        frames: &[LogFrame<'_>],
        boots: &[Boot],
        located: &mut [Located],
    ) -> Option<String> {
        let own = self.objects.first()?.target.kernel_index().image().release.as_ref()?;
        let is_foreign = |boot: usize| boots[boot].release.as_ref().is_some_and(|release| release != own);
        let mut has_misfit = vec![false; boots.len()];
        for (frame, located) in frames.iter().zip(&*located) {
            has_misfit[frame.boot] |= matches!(located, Err(Undecoded::SizeMismatch(_)));
        }
        let mut trusted = None;
        for (frame, located) in frames.iter().zip(located).filter(|(frame, _)| is_foreign(frame.boot)) {
            let has_size = matches!(frame.mention.place, Place::Symbol { size: Some(_), .. });
            if located.is_ok() && (has_misfit[frame.boot] || !has_size) {
                *located = Err(Undecoded::ReleaseMismatch(own.clone()));
            } else if located.is_ok() {
                trusted = boots[frame.boot].release.as_ref();
            }
        }
        trusted.cloned()
    }

    /// Looks up all the frames of each object at once.
    fn stacks(
        &self,
        frames: &[LogFrame<'_>],
        located: &[Located],
    ) -> Result<Vec<std::result::Result<Stack, Undecoded>>> {
        let mut wanted = vec![Vec::new(); self.objects.len()];
        for (frame, located) in frames.iter().zip(located) {
            if let Ok((object, spot)) = located {
                let step_back = u64::from(frame.mention.role == Role::Caller);
                wanted[*object].extend(spot.iter().map(|address| address.minus(step_back)));
            }
        }
        let mut found = Vec::new();
        for (object, addresses) in self.objects.iter().zip(&wanted) {
            found.push(object.symbolizer.stacks_at(addresses)?.into_iter());
        }
        let stack = |located: &Located| {
            let (object, spot) = located.as_ref().map_err(Clone::clone)?;
            let mut stacks = found[*object].by_ref().take(spot.len());
            let first = stacks.next().unwrap_or_default();
            // The copies of a static function from a header are as good as each other.
            if stacks.filter(|other| *other != first).count() > 0 {
                Err(Undecoded::Ambiguous(spot.len()))
            } else if first.is_empty() {
                Err(Undecoded::NotCode)
            } else {
                Ok(first)
            }
        };
        Ok(located.iter().map(stack).collect())
    }

    fn decode_dump(&mut self, mention: usize, end: usize, dump: Dump) -> Result<Option<DecodedDump>> {
        let Ok(position) = self.program_counters.binary_search_by_key(&mention, |head| head.mention) else {
            return Ok(None);
        };
        let ProgramCounter { frame, object, address, slide, .. } = self.program_counters[position];
        let state = (address, dump.registers.clone());
        if dump.fault.is_some() {
            self.faults.truncate(REMEMBERED_FAULTS);
            self.faults.push_front(state);
        } else if self.faults.contains(&state) {
            return Ok(None);
        }
        let kernel = self.objects.first().filter(|first| first.target.kind() == ImageKind::Kernel);
        let names = |running: u64| -> Option<Arc<str>> {
            let (kernel, address) = (kernel?, Address(running).minus(slide?));
            let found = kernel.symbolizer.symbol_at(address).ok()??;
            (found.1 == 0 && kernel.target.extent().contains(address)).then_some(found.0)
        };
        let target = &self.objects[object].target;
        let functions = variables_at(target, address, &dump.registers, &names)?;
        let accesses = explain(target, &dump, &functions)?;
        Ok(Some(DecodedDump { frame, end, functions, fault_address: dump.fault, accesses }))
    }
}
