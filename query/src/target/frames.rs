//! From an address back to the source.

use std::sync::Arc;

use probedex_schema::{Address, AddressRange, Effect, FileId, Instance, LineBlock, LineRow};

use crate::Target;
use crate::error::Result;

/// No real chain of inlined calls is this long. A damaged index could make one endless.
const CHAIN_LENGTH: usize = 4096;

/// A function, and a line in it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// The function's qualified name.
    pub function: String,
    /// The file of the line.
    pub file: Option<String>,
    /// The line.
    pub line: Option<u32>,
    /// The line of the function's name.
    pub function_line: Option<u32>,
    /// The entry of this body or inlined copy.
    pub entry: Address,
}

/// A line of a source file.
pub(crate) type SourceLine = (FileId, u32);

impl Target<'_> {
    /// The function whose code is at `address`, then those that it is inlined in.
    pub fn frames_at(&self, address: Address) -> Result<Vec<Frame>> {
        let Some(innermost) = self.innermost_at(address)? else { return Ok(Vec::new()) };
        self.frames(&innermost, self.line_at(address)?)
    }

    /// The address of the symbol `name`, if this object has exactly one of that name.
    pub fn address_of(&self, name: &str) -> Result<Option<Address>> {
        let mut symbols = self.index.symbols_named(name)?;
        symbols.retain(|symbol| symbol.object == self.object.id);
        Ok(symbols.first().filter(|_| symbols.len() == 1).and_then(|symbol| symbol.address))
    }

    pub(crate) fn frames(
        &self,
        instance: &Arc<Instance>,
        mut line: Option<SourceLine>,
    ) -> Result<Vec<Frame>> {
        let mut frames = Vec::new();
        for instance in self.chain(instance)? {
            let declaration = self.declaration(instance.declaration)?;
            frames.push(Frame {
                function: declaration.qualified_name().into(),
                file: line.map(|(file, _)| self.file(file)).transpose()?.map(|file| file.path.clone()),
                line: line.map(|(_, line)| line).filter(|&line| line > 0),
                function_line: Some(declaration.line).filter(|&line| line > 0),
                entry: instance.address,
            });
            line = instance.call_file.map(|file| (file, instance.call_line));
        }
        Ok(frames)
    }

    /// `instance`, then those that it is inlined in.
    pub(crate) fn chain(&self, instance: &Arc<Instance>) -> Result<Vec<Arc<Instance>>> {
        let mut chain = vec![instance.clone()];
        while let Some(caller) = chain[chain.len() - 1].caller().filter(|_| chain.len() < CHAIN_LENGTH) {
            chain.push(self.instance(caller)?);
        }
        Ok(chain)
    }

    /// The body or the bare function symbol whose entry is `address`.
    pub(crate) fn function_entered_at(&self, address: Address) -> Result<Option<Arc<Instance>>> {
        Ok(self.functions_entered_at(address)?.into_iter().next())
    }

    /// The copies inlined in `body`, at any depth.
    pub(crate) fn inlined_in(&self, body: &Instance) -> Result<Vec<Instance>> {
        let mut copies = Vec::new();
        for range in body.ranges() {
            copies.extend(
                self.index
                    .instances_entered_in(range)?
                    .into_iter()
                    .filter(|copy| copy.is_inlined() && copy.body == body.body),
            );
        }
        Ok(copies)
    }

    /// The innermost instance that the instruction at `address` belongs to.
    pub(crate) fn innermost_at(&self, address: Address) -> Result<Option<Arc<Instance>>> {
        let Some(code) = self.code_at(address)? else { return Ok(None) };
        let Some(body) = code.body else { return self.function_entered_at(code.address) };
        let body = self.instance(body)?;
        let mut holders = self.inlined_in(&body)?;
        holders.retain(|copy| copy.ranges().any(|range| range.contains(address)));
        let innermost =
            holders.iter().find(|copy| !holders.iter().any(|other| other.parent == Some(copy.id)));
        Ok(Some(innermost.map_or(body, |copy| Arc::new(copy.clone()))))
    }

    /// The rows of every file in the page that holds `address`, in the order of the code.
    pub(crate) fn rows_near(&self, address: Address) -> Result<Arc<[(FileId, LineRow)]>> {
        let page = LineBlock::page_of(address);
        self.caches.line_pages.get(page, || {
            let blocks = self.index.line_blocks_at(AddressRange::sized(page, 1))?;
            let mut rows: Vec<_> =
                blocks.iter().flat_map(|block| block.rows().map(|row| (block.file, row))).collect();
            rows.sort_by_key(|(_, row)| row.point);
            Result::Ok(rows.into())
        })
    }

    /// The calls and stores in `instance`, in order, if the index has them.
    pub(crate) fn effects_in(&self, instance: &Instance) -> Result<Vec<Effect>> {
        let mut effects = Vec::new();
        for range in instance.ranges() {
            for page in
                (LineBlock::page_of(range.start).0..range.end.0).step_by(LineBlock::PAGE_SIZE as usize)
            {
                let in_page = self.caches.effects.get(Address(page), || {
                    let blocks = self.index.line_blocks_at(AddressRange::sized(Address(page), 1))?;
                    Result::Ok(blocks.iter().flat_map(LineBlock::effects).collect())
                })?;
                effects.extend(in_page.iter().filter(|effect| range.contains(effect.address)));
            }
        }
        effects.sort_unstable();
        Ok(effects)
    }

    /// The line that the instruction at `address` belongs to.
    pub(crate) fn line_at(&self, address: Address) -> Result<Option<SourceLine>> {
        let holds = |row: &LineRow| AddressRange::sized(row.point.address, row.size.into()).contains(address);
        Ok(self.rows_near(address)?.iter().find(|(_, row)| holds(row)).map(|&(file, row)| (file, row.line)))
    }

    /// The line of `instance` that is running at `address`: a call's, if that was inlined there.
    pub(crate) fn line_in(&self, instance: &Instance, address: Address) -> Result<Option<SourceLine>> {
        let chain = self
            .innermost_at(address)?
            .map(|innermost| self.chain(&innermost))
            .transpose()?
            .unwrap_or_default();
        match chain.iter().find(|copy| copy.caller() == Some(instance.id)) {
            Some(callee) => Ok(callee.call_file.map(|file| (file, callee.call_line))),
            None => self.line_at(address),
        }
    }

    /// The rows in the first page or more of `body`.
    fn first_rows(&self, body: &Instance) -> Result<Vec<LineRow>> {
        let Some(range) = body.ranges().find(|range| range.contains(body.address)) else {
            return Ok(Vec::new());
        };
        let (range, mut rows) = (AddressRange { start: body.address, ..range }, Vec::new());
        for page in [body.address, body.address.plus(LineBlock::PAGE_SIZE)] {
            let near = self.rows_near(page)?;
            rows.extend(near.iter().map(|&(_, row)| row).filter(|row| range.contains(row.point.address)));
        }
        Ok(rows)
    }

    /// The first address of `body` after its prologue: the one that the compiler marks, or else the
    /// second at which a statement starts. The first can come after no-ops that have no line.
    pub(crate) fn prologue_end(&self, body: &Instance) -> Result<Option<Address>> {
        let rows = self.first_rows(body)?;
        let marked = rows.iter().find(|row| row.prologue_end);
        let mut statements = rows.iter().filter(|row| row.statement);
        let first = statements.next().map(|row| row.point.address);
        let second = statements.find(|row| Some(row.point.address) > first);
        Ok(marked.or(second).map(|row| row.point.address))
    }

    /// Where the code of the opening line of `body` and of its first statement is over. Only what comes
    /// between `prologue_end` and the next jump counts.
    pub(crate) fn first_statement_end(&self, body: &Instance, prologue_end: Address) -> Result<Address> {
        let code = self.code_at(prologue_end)?;
        let jump =
            code.and_then(|code| code.flows().find(|flow| flow.end > prologue_end)).map(|flow| flow.end);
        let mut rows = self.first_rows(body)?;
        let opening = rows.first().map(|row| row.line);
        let end_of = |row: &LineRow| row.point.address.plus(row.size.into());
        rows.retain(|row| {
            row.size > 0 && end_of(row) > prologue_end && jump.is_none_or(|jump| row.point.address < jump)
        });
        let first = rows.iter().map(|row| row.line).find(|&line| Some(line) != opening);
        let last = rows.iter().rfind(|row| [opening, first].contains(&Some(row.line)));
        Ok(last.map(end_of).into_iter().chain(jump).min().filter(|_| last.is_some()).unwrap_or(prologue_end))
    }
}
