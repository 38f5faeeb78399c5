//! The entries of functions, offsets from them, and bare addresses.

use foldhash::HashSet;
use probedex_schema::{Address, FileOffset, ImageKind, Point, Refusal, Role, Symbol, SymbolKind};

use super::{Candidate, Scope};
use crate::error::{Error, Result};
use crate::functions::is_mangled;
use crate::spec::FunctionSpec;
use crate::{SiteReason, Target};

fn entry_of(scope: Scope) -> Candidate {
    let (instance, declaration) = (scope.instance.clone(), scope.declaration.clone());
    let mut candidate = Candidate::at(instance.entry(), Some(scope), instance.refusal);
    (candidate.is_entry, candidate.line) = (true, declaration.file.map(|file| (file, declaration.line)));
    match instance.role {
        Role::Continuation => candidate.obstacle = Some(SiteReason::Continuation),
        Role::Wrapper => candidate.obstacle = Some(SiteReason::Wrapper),
        Role::Call | Role::CallWithoutResult => {}
    }
    candidate
}

impl Target<'_> {
    pub(crate) fn entries(&self, spec: &FunctionSpec, inlines: bool) -> Result<Vec<Candidate>> {
        let matches = self.functions(spec)?;
        let mut candidates = Vec::new();
        for declaration in &matches.declarations {
            let instances = self.index.instances_of(declaration, inlines)?.into_iter();
            candidates.extend(instances.map(|instance| {
                entry_of(Scope { declaration: declaration.clone(), instance: instance.into() })
            }));
        }
        let bodies = candidates.iter().filter(|candidate| candidate.is_function_start());
        let mut seen: HashSet<Address> = bodies.map(|body| body.point.address).collect();
        let is_named = spec.name.as_literal().is_some();
        for symbol in &matches.symbols {
            let is_resolved = || {
                matches
                    .symbols
                    .iter()
                    .any(|other| other.kind == SymbolKind::Implementation && other.name == symbol.name)
            };
            let Some(address) = symbol.address else { continue };
            if symbol.kind == SymbolKind::Resolver {
                // A resolver can have the name of its function in the DWARF too.
                candidates.retain(|candidate| candidate.point.address != address);
                let unknown = Candidate {
                    obstacle: Some(SiteReason::Resolver),
                    ..self.at_symbol(symbol, address, false)?
                };
                candidates.extend((!is_resolved()).then_some(unknown));
            } else if seen.insert(address) {
                candidates.push(self.at_symbol(symbol, address, is_named)?);
            }
        }
        // Whoever names `_ZN4ItemD0Ev` itself wants that variant of the destructor.
        let names_one_variant = spec.name.as_literal().is_some_and(is_mangled);
        for candidate in &mut candidates {
            let Some(scope) = &candidate.scope else { continue };
            if names_one_variant && scope.instance.role == Role::Wrapper {
                candidate.obstacle = scope.instance.refusal.map(SiteReason::Refused);
            } else if !names_one_variant && self.may_be_wrapper_in_old_index(scope)? {
                candidate.obstacle = Some(SiteReason::OldIndex);
            }
        }
        let why = "--no-inlines leaves those out";
        if candidates.is_empty() {
            Err(Error::OnlyInlined { name: spec.text.clone(), why })
        } else {
            Ok(candidates)
        }
    }

    /// Format 1 does not mark a deleting destructor, which mostly goes on to the plain one. Its symbol shows
    /// which body that is. An inlined copy can be either.
    fn may_be_wrapper_in_old_index(&self, scope: &Scope) -> Result<bool> {
        if self.index.format_version() >= 2 || !scope.declaration.name.starts_with('~') {
            return Ok(false);
        }
        let is_deleting = |symbol: &Symbol| symbol.name.ends_with("D0Ev");
        if !scope.instance.is_inlined() {
            return Ok(self.holders(scope.instance.address)?.iter().any(is_deleting));
        }
        for body in self.index.instances_of(&scope.declaration, false)? {
            if self.holders(body.address)?.iter().any(is_deleting) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn at_symbol(&self, symbol: &Symbol, address: Address, is_named: bool) -> Result<Candidate> {
        let mut candidate = match self.function_of_symbol(&symbol.name, address)? {
            Some(instance) => entry_of(self.scope_of(instance)?),
            None => self.at_address(address)?,
        };
        // Whoever names `f.part.0` itself wants that code.
        if is_named && candidate.obstacle == Some(SiteReason::Continuation) {
            candidate.obstacle = self.refusal_at(address)?.map(SiteReason::Refused);
            candidate.is_entry = !symbol.name.contains(".cold");
        }
        Ok(Candidate { alias: Some(symbol.name.as_str().into()), ..candidate })
    }

    pub(super) fn offsets(&self, spec: &FunctionSpec, offset: u64) -> Result<Vec<Candidate>> {
        let why = "an offset needs a body; name the line, or the function that it is inlined in";
        let entries = self.entries(spec, false).map_err(|error| match error {
            Error::OnlyInlined { name, .. } => Error::OnlyInlined { name, why },
            other => other,
        })?;
        // An offset from a marker such as `_stext` can lead anywhere.
        let is_marker =
            self.index.symbols_named(&spec.text)?.iter().any(|symbol| symbol.kind == SymbolKind::Label);
        let (mut candidates, mut failure) = (Vec::new(), None);
        for entry in entries {
            let (start, is_skipped) = (
                entry.point.address,
                matches!(
                    entry.obstacle,
                    Some(SiteReason::Continuation | SiteReason::Wrapper | SiteReason::Resolver)
                ),
            );
            let (address, place) = (start.plus(offset), format!("{}+{offset}", spec.text));
            let size = self.code_at(start)?.map_or(0, |code| code.size.saturating_sub(code.padding));
            let candidate = match entry.scope.clone() {
                _ if offset == 0 || is_skipped => entry,
                _ if is_marker => self.at_address(address)?,
                _ if offset >= size => {
                    failure = failure.or(Some(Error::PastTheEnd { place, size }));
                    continue;
                }
                scope => {
                    let line = scope
                        .as_ref()
                        .map(|scope| self.line_in(&scope.instance, address))
                        .transpose()?
                        .flatten();
                    Candidate {
                        line,
                        alias: entry.alias,
                        ..Candidate::at(Point::last(address), scope, self.refusal_at(address)?)
                    }
                }
            };
            failure = failure.or(self.boundary_error(&candidate, |boundary| {
                format!("{}+{}", spec.text, boundary.offset_from(start))
            })?);
            candidates.push(candidate);
        }
        // Where the offset is an instruction of one body, that it misses a namesake is not the reason to give.
        let misses = |candidate: &Candidate| match candidate.obstacle {
            Some(SiteReason::Refused(refusal)) => {
                matches!(refusal, Refusal::InsideInstruction | Refusal::Padding)
            }
            other => other.is_some(),
        };
        failure.filter(|_| candidates.iter().all(misses)).map_or(Ok(candidates), Err)
    }

    /// A kernel address, or an offset in a program's file.
    pub(super) fn at_number(&self, number: u64) -> Result<Candidate> {
        let address = if self.kind() == ImageKind::Program {
            self.address_at(FileOffset(number))
        } else {
            Some(Address(number))
        };
        let code = address.map(|address| self.code_at(address)).transpose()?.flatten();
        let address =
            address.filter(|_| code.is_some()).ok_or_else(|| Error::NotCode(format!("{number:#x}")))?;
        let candidate = self.at_address(address)?;
        let spell =
            |boundary: Address| format!("{:#x}", number.wrapping_add_signed(boundary.offset_from(address)));
        self.boundary_error(&candidate, spell)?.map_or(Ok(candidate), Err)
    }

    pub(super) fn at_address(&self, address: Address) -> Result<Candidate> {
        if let Some(function) = self.function_entered_at(address)? {
            let obstacle = function.refusal.map(SiteReason::Refused);
            return Ok(Candidate { obstacle, ..entry_of(self.scope_of(function)?) });
        }
        let scope = self.innermost_at(address)?.map(|instance| self.scope_of(instance)).transpose()?;
        Ok(Candidate {
            line: self.line_at(address)?,
            ..Candidate::at(Point::last(address), scope, self.refusal_at(address)?)
        })
    }

    fn boundary_error(
        &self,
        candidate: &Candidate,
        spell: impl Fn(Address) -> String,
    ) -> Result<Option<Error>> {
        let address = candidate.point.address;
        let is_inside = candidate.obstacle == Some(SiteReason::Refused(Refusal::InsideInstruction));
        let Some(code) = self.code_at(address)?.filter(|_| is_inside) else { return Ok(None) };
        let before = code.instructions().take_while(|&start| start < address).last().unwrap_or(code.address);
        let end = code.address.plus(code.size.saturating_sub(code.padding));
        let after = code.instructions().find(|&start| start > address).unwrap_or(end);
        Ok(Some(Error::InsideInstruction {
            place: spell(address),
            before: spell(before),
            after: spell(after),
        }))
    }
}
