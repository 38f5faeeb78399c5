//! From an address in running code to its function and line.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use probedex_live::builds;
use probedex_live::running::LoadedSymbols;
use probedex_query::{Address, ImageKind, Stack, Symbolizer, Target, load_bias};

use crate::error::Result;

/// How far a program or the kernel is from its link-time addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoadBias(u64);

impl LoadBias {
    /// From the address at which the probe of `site` has fired.
    pub fn new(site: Address, fired_at: u64) -> Self {
        Self(load_bias(fired_at, site))
    }

    fn remove(self, address: u64) -> Address {
        Address(address.wrapping_sub(self.0))
    }
}

/// What is known of one instruction.
#[derive(Debug, Default)]
pub struct Instruction {
    /// The symbol that holds it, and how far into that it is.
    pub symbol: Option<(Arc<str>, u64)>,
    pub module: Option<Arc<str>>,
    pub frames: Stack,
}

/// The code that the probes of one target can meet: the program, or the kernel with all its modules.
pub struct RunningCode<'a> {
    pub target: &'a Target<'a>,
    symbolizer: Symbolizer<'a>,
    /// It takes a good part of a second to read, so it is read only for an address outside the target.
    kernel_symbols: Rc<OnceCell<LoadedSymbols>>,
    addresses: RefCell<HashMap<String, Option<u64>>>,
    outside: RefCell<HashMap<u64, Rc<Instruction>>>,
}

impl<'a> RunningCode<'a> {
    /// The most addresses outside the target that are remembered.
    const MOST_REMEMBERED: usize = 1 << 16;

    pub fn new(target: &'a Target<'a>, kernel_symbols: Rc<OnceCell<LoadedSymbols>>) -> Self {
        let (addresses, outside) = Default::default();
        Self { target, symbolizer: Symbolizer::new(target.index()), kernel_symbols, addresses, outside }
    }

    fn kernel_symbols(&self) -> &LoadedSymbols {
        self.kernel_symbols.get_or_init(LoadedSymbols::read)
    }

    /// Where a symbol of the target, or else of the kernel, is now.
    pub fn address_of(&self, name: &str) -> Option<u64> {
        if let Some(&known) = self.addresses.borrow().get(name) {
            return known;
        }
        let (symbols, module) = (self.kernel_symbols(), self.target.object().name.as_str());
        let address = symbols
            .named(Some(module), name)
            .or_else(|| symbols.named(None, name))
            .map(|found| found.address);
        *self.addresses.borrow_mut().entry(name.into()).or_insert(address)
    }

    /// The link-time address of `address`, if that is in the target. A module's sections each move on their own.
    pub fn link_address(&self, address: u64, bias: LoadBias) -> Option<Address> {
        let (object, linked) = (self.target.object(), bias.remove(address));
        (self.target.kind() != ImageKind::Module && (object.start..object.end).contains(&linked))
            .then_some(linked)
    }

    /// The function that starts at `address`: its symbol, or its name in the source if that is a symbol of C++.
    pub fn function_at(&self, address: u64, bias: LoadBias) -> Result<Option<Arc<str>>> {
        let symbol = match self.link_address(address, bias) {
            Some(linked) => self.symbolizer.symbol_at(linked)?,
            None => self.instruction_at(address, bias)?.symbol.clone(),
        };
        let Some((name, 0)) = symbol else { return Ok(None) };
        if !name.starts_with("_Z") {
            return Ok(Some(name));
        }
        Ok(Some(self.instruction_at(address, bias)?.frames.last().map_or(name, |body| body.function.clone())))
    }

    pub fn instruction_at(&self, address: u64, bias: LoadBias) -> Result<Rc<Instruction>> {
        if let Some(linked) = self.link_address(address, bias) {
            let (symbol, frames) = (self.symbolizer.symbol_at(linked)?, self.symbolizer.stack_at(linked)?);
            return Ok(Instruction { symbol, module: None, frames }.into());
        } else if self.target.kind() == ImageKind::Program {
            return Ok(Rc::default());
        }
        let mut outside = self.outside.borrow_mut();
        if let Some(known) = outside.get(&address) {
            return Ok(known.clone());
        } else if outside.len() == Self::MOST_REMEMBERED {
            outside.clear();
        }
        Ok(outside.entry(address).or_insert(self.by_kernel_symbols(address)?.into()).clone())
    }

    fn by_kernel_symbols(&self, address: u64) -> Result<Instruction> {
        /// No function is this long. An address that is further from any symbol is in no code that is listed.
        const LONGEST_FUNCTION: u64 = 1 << 18;
        let symbols = self.kernel_symbols();
        let Some(symbol) =
            symbols.code_at(address).filter(|symbol| address - symbol.address < LONGEST_FUNCTION)
        else {
            return Ok(Instruction::default());
        };
        let (module, kernel) = (symbol.module.as_deref(), self.target.kernel_index());
        let other = match module {
            Some(name) if name == self.target.object().name => None,
            Some(name) => Target::module(kernel, name).ok(),
            None => Target::new(kernel).ok().filter(|found| found.kind() == ImageKind::Kernel),
        };
        let home = match &other {
            Some(other) => Some(other).filter(|other| builds::check_loaded(other).is_ok()),
            None => Some(self.target).filter(|own| module == Some(&own.object().name)),
        };
        // Many functions of a kernel share their name with another.
        let (anchor, loaded_at) = match symbols.text_start() {
            Some(text_start) if module.is_none() => ("_stext", text_start),
            _ => (symbol.name.as_str(), symbol.address),
        };
        let mut frames = Stack::default();
        if let Some(home) = home
            && let Some(linked) = home.address_of(anchor)?
        {
            frames = Symbolizer::new(home.index()).stack_at(linked.plus(address.wrapping_sub(loaded_at)))?;
        }
        let symbol = Some((symbol.name.as_str().into(), address - symbol.address));
        Ok(Instruction { symbol, module: module.map(Into::into), frames })
    }
}
