//! Stacks of inlined calls, with their names and files.

use std::sync::Arc;

use foldhash::HashSet;
use probedex_schema::{Address, AddressRange, Code, DeclarationId, FileId, Index, Symbol, join_scope};

use super::lines::LinePages;
use crate::error::Result;
use crate::site::SourceLine;
use crate::target::{Cache, Covering, Link};

/// Instances are stored by function and not by address, so those of one body lie on many pages. Reading them takes
/// about as long as reading this many rows in their own order.
const ROWS_PER_LOOKUP: u64 = 300;
/// From this many addresses on, their lines are decoded while their functions are read.
const WORTH_A_THREAD: usize = 1000;

/// The function whose code is at an address, and then each that it is inlined in. It is empty outside code.
pub type Stack = Arc<[StackFrame]>;

/// A function, and the line of it that is running.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct StackFrame {
    /// The function's qualified name.
    pub function: Arc<str>,
    /// The file of the line.
    pub file: Option<Arc<str>>,
    /// The line.
    pub line: Option<u32>,
}

/// Looks up addresses anywhere in one index, its modules included.
pub struct Symbolizer<'a> {
    index: &'a Index,
    stacks: Cache<Address, Stack>,
    symbols: Cache<Address, Option<(Arc<str>, u64)>>,
    names: Cache<DeclarationId, Arc<str>>,
    paths: Cache<FileId, Arc<str>>,
}

impl<'a> Symbolizer<'a> {
    /// One that has read nothing yet.
    pub fn new(index: &'a Index) -> Self {
        let (stacks, symbols, names, paths) = Default::default();
        Self { index, stacks, symbols, names, paths }
    }

    /// The stack of the instruction at `address`. Asking again costs only a lookup in memory.
    pub fn stack_at(&self, address: Address) -> Result<Stack> {
        self.stacks.get(address, || Result::Ok(self.stacks_at(&[address])?.pop().unwrap_or_default()))
    }

    /// The stack of the instruction at each of `addresses`.
    pub fn stacks_at(&self, addresses: &[Address]) -> Result<Vec<Stack>> {
        let mut order: Vec<(Address, usize)> = addresses.iter().copied().zip(0..).collect();
        order.sort_unstable();
        let mut sorted: Vec<Address> = order.iter().map(|&(address, _)| address).collect();
        sorted.dedup();
        let pages = LinePages::read(self.index, &sorted)?;
        let (functions, lines) = std::thread::scope(|scope| {
            let start = || std::thread::Builder::new().spawn_scoped(scope, || pages.lines()).ok();
            let helper = if sorted.len() >= WORTH_A_THREAD { start() } else { None };
            let functions = self.functions_at(&sorted);
            (functions, helper.and_then(|helper| helper.join().ok()).unwrap_or_else(|| pages.lines()))
        });
        let (mut found, mut frames) = (vec![None::<Stack>; sorted.len()], Vec::new());
        functions?.each_chain(|position, chain| {
            self.name_frames(chain, lines[position], &mut frames)?;
            found[position] = Some(frames.drain(..).collect());
            Ok(())
        })?;
        let mut stacks = vec![Stack::default(); addresses.len()];
        for ((askers, stack), line) in order.chunk_by(|a, b| a.0 == b.0).zip(found).zip(lines) {
            let stack = stack.map_or_else(|| self.stack_of_label(askers[0].0, line), Ok)?;
            askers.iter().for_each(|&(_, asker)| stacks[asker] = stack.clone());
        }
        Ok(stacks)
    }

    fn functions_at<'s>(&'s self, sorted: &'s [Address]) -> Result<Covering<'s>> {
        let by_scan =
            sorted.len() > 1 && sorted.len() as u64 * ROWS_PER_LOOKUP > self.index.instance_count()?;
        let functions = Covering::at(self.index, sorted, by_scan)?;
        if by_scan {
            self.read_names(functions.declarations().collect())?;
        }
        Ok(functions)
    }

    /// Assembler code such as `entry_SYSCALL_64` has a label and lines, but is no function.
    fn stack_of_label(&self, address: Address, line: Option<SourceLine>) -> Result<Stack> {
        match self.symbol_at(address)? {
            Some((name, _)) => Ok([self.frame(name, line)?].into()),
            None => Ok(Stack::default()),
        }
    }

    fn frame(&self, function: Arc<str>, line: Option<SourceLine>) -> Result<StackFrame> {
        let path = |file| self.paths.get(file, || Result::Ok(self.index.file(file)?.path.into()));
        let file = line.map(|(file, _)| path(file)).transpose()?;
        Ok(StackFrame { function, file, line: line.map(|(_, line)| line).filter(|&line| line > 0) })
    }

    fn read_names(&self, wanted: HashSet<DeclarationId>) -> Result<()> {
        Ok(self.index.each_declaration_name(|id, scope, name| {
            if wanted.contains(&id) {
                // This only fills the cache, and the closure cannot fail.
                let _ = self.names.get(id, || Result::Ok(join_scope(scope, name).into()));
            }
        })?)
    }

    fn name_frames(
        &self,
        chain: &[Link],
        mut line: Option<SourceLine>,
        frames: &mut Vec<StackFrame>,
    ) -> Result<()> {
        for link in chain {
            let name = || Result::Ok(self.index.heading(link.declaration)?.qualified_name.into());
            frames.push(self.frame(self.names.get(link.declaration, name)?, line)?);
            line = link.call;
        }
        Ok(())
    }

    /// The symbol whose code holds `address`, and how far into it that is.
    pub fn symbol_at(&self, address: Address) -> Result<Option<(Arc<str>, u64)>> {
        self.symbols.get(address, || {
            let holds = |code: &Code| address < code.unpadded().end;
            let Some(code) = self.index.code_at(address)?.filter(holds) else { return Result::Ok(None) };
            let aliases =
                self.index.last_symbols_in(AddressRange { start: code.address, end: address.plus(1) })?;
            let with_offset = |symbol: &Symbol| {
                Some((symbol.name.as_str().into(), address.offset_from(symbol.address?) as u64))
            };
            Ok(aliases.first().and_then(with_offset))
        })
    }
}
