//! One object of an index, as the thing to probe, with what has been read of it so far.

use std::path::PathBuf;
use std::sync::Arc;

use compact_str::CompactString;
use probedex_schema::{
    Address, AddressRange, ArchFacts, Code, Codegen, Declaration, DeclarationId, Effect, Enumerator, Feature,
    File, FileId, FileOffset, Flow, Global, GlobalId, Heading, ImageKind, Index, Instance, InstanceId,
    LineBlock, LineRow, Location, LocationId, Member, Object, ObjectId, Symbol, Type, TypeId, TypeKind, Unit,
    UnitId, Variable,
};

use super::cache::{Cache, RangeCache};
use super::covering::InlinedCode;
use super::file_contents::FileContents;
use super::graph::Graph;
use super::made_types::{MadeTypes, TypeRecipe};
use super::members::MemberTable;
use super::variables::{Visibility, Whereabouts};
use crate::error::{Error, Result};
use crate::reason::similar;
use crate::site::Scope;

/// No real chain of typedefs is this long. A damaged index could make one endless.
const TYPEDEF_CHAIN: usize = 4096;

#[derive(Default)]
struct Caches {
    declarations: Cache<DeclarationId, Arc<Declaration>>,
    headings: Cache<DeclarationId, Arc<Heading>>,
    variables: Cache<DeclarationId, Arc<[Variable]>>,
    instances: Cache<InstanceId, Arc<Instance>>,
    inlined_code: Cache<InstanceId, Arc<InlinedCode>>,
    whereabouts: Cache<InstanceId, Arc<Whereabouts>>,
    visibility: Cache<(InstanceId, Option<CompactString>), Arc<Visibility>>,
    untracked_bodies: Cache<InstanceId, bool>,
    locations: Cache<LocationId, Arc<Location>>,
    types: Cache<TypeId, Arc<Type>>,
    made_types: MadeTypes,
    types_by_name: Cache<String, Arc<[Arc<Type>]>>,
    enumerators_by_name: Cache<String, Arc<[Enumerator]>>,
    per_cpu_variables: RangeCache<(CompactString, Address)>,
    stripped_types: Cache<TypeId, Option<Arc<Type>>>,
    definitions: Cache<TypeId, Arc<[Arc<Type>]>>,
    members: Cache<TypeId, Arc<[Member]>>,
    member_tables: Cache<TypeId, Arc<MemberTable>>,
    globals: Cache<String, Arc<[Global]>>,
    global_ids: Cache<UnitId, Arc<[GlobalId]>>,
    unit_globals: Cache<UnitId, Arc<[Global]>>,
    units: Cache<UnitId, Arc<Unit>>,
    files: Cache<FileId, Arc<File>>,
    objects: Cache<ObjectId, Arc<Object>>,
    code: RangeCache<Arc<Code>>,
    holders: RangeCache<Arc<[Symbol]>>,
    graphs: Cache<InstanceId, Arc<Graph>>,
    sharers: Cache<Address, Sharers>,
    statements: Cache<InstanceId, Arc<[Address]>>,
    effects: Cache<Address, Arc<[Effect]>>,
    line_pages: Cache<Address, Arc<[(FileId, LineRow)]>>,
}

/// The functions that are entered at one address.
pub(crate) type Sharers = Arc<[Arc<Instance>]>;

/// A kernel, a module or a program to ask about.
pub struct Target<'a> {
    pub(crate) index: &'a Index,
    pub(crate) object: Arc<Object>,
    /// The kernel that a lone module or a program runs on.
    pub(crate) kernel: Option<&'a Index>,
    pub(crate) path: Option<PathBuf>,
    pub(crate) source_root: Option<PathBuf>,
    /// The file that was indexed, if it is at hand.
    pub(crate) binary: Option<PathBuf>,
    pub(crate) file_contents: FileContents<'a>,
    caches: Caches,
}

impl<'a> Target<'a> {
    /// The file that `index` was made from.
    pub fn new(index: &'a Index) -> Result<Self> {
        Ok(Self::of(index, index.object(ObjectId(0))?))
    }

    /// The module of `index` that is called `name`. `-` and `_` are alike.
    pub fn module(index: &'a Index, name: &str) -> Result<Self> {
        let name = name.replace('-', "_");
        match <[Object; 1]>::try_from(index.objects_named(&name)?) {
            Ok([Object { error: Some(reason), .. }]) => Err(Error::UnreadableModule { name, reason }),
            Ok([object]) => Ok(Self::of(index, object)),
            Err(several) if several.len() > 1 => Err(Error::AmbiguousModule(name)),
            Err(_) => {
                let similar = similar(&name, index.objects()?.iter().map(|object| object.name.as_str()));
                Err(Error::NoSuchModule { name, similar })
            }
        }
    }

    fn of(index: &'a Index, object: Object) -> Self {
        let path = index.image().path.as_ref().map(Into::into);
        Self {
            index,
            file_contents: FileContents::new(
                index,
                object.id,
                AddressRange { start: object.start, end: object.end },
            ),
            object: object.into(),
            kernel: None,
            path,
            source_root: None,
            binary: None,
            caches: Caches::default(),
        }
    }

    /// Names the kernel that a lone module or a program runs on. It gives the syntax to use, and
    /// the names that a module's must not clash with.
    pub fn with_kernel(self, kernel: &'a Index) -> Self {
        Self { kernel: Some(kernel), ..self }
    }

    /// Names a program by `path` in uprobes, and not by the path that the index records.
    pub fn with_path(self, path: PathBuf) -> Self {
        Self { path: Some(path), ..self }
    }

    /// Looks for source files under `root`.
    pub fn with_sources(self, root: PathBuf) -> Self {
        Self { source_root: Some(root), ..self }
    }

    /// Names the file that was indexed. A source file that is newer than that has been edited since.
    pub fn with_binary(self, binary: PathBuf) -> Self {
        Self { binary: Some(binary), ..self }
    }

    /// The index.
    pub fn index(&self) -> &'a Index {
        self.index
    }

    /// The object's record.
    pub fn object(&self) -> &Object {
        &self.object
    }

    /// The path that a program's uprobes name.
    pub fn path(&self) -> Option<&std::path::Path> {
        self.path.as_deref()
    }

    /// Whether the object is a vmlinux, a module or a program.
    pub fn kind(&self) -> ImageKind {
        if self.object.id == ObjectId(0) { self.index.image().kind } else { ImageKind::Module }
    }

    /// A type as the source writes it.
    pub fn type_name(&self, id: Option<TypeId>) -> Result<String> {
        id.map_or(Ok("void".into()), |id| Ok(self.type_(id)?.spelling.clone()))
    }

    pub(crate) fn arch(&self) -> &'static ArchFacts {
        self.index.image().arch.facts()
    }

    /// Whether the index has format 1, which lacks some of the facts that answers rest on.
    pub(crate) fn has_old_index(&self) -> bool {
        self.index.format_version() < 2
    }

    /// The index that knows most about the kernel: that of the kernel, if one was named.
    pub fn kernel_index(&self) -> &'a Index {
        self.kernel.unwrap_or(self.index)
    }

    /// Whether the kernel has `feature`.
    pub(crate) fn has(&self, feature: Feature) -> bool {
        self.kernel.unwrap_or(self.index).image().features.has(feature)
    }

    /// The addresses of the object.
    pub(crate) fn extent(&self) -> AddressRange {
        AddressRange { start: self.object.start, end: self.object.end }
    }

    pub(crate) fn declaration(&self, id: DeclarationId) -> Result<Arc<Declaration>> {
        self.caches.declarations.get(id, || self.index.declaration(id).map(Arc::new))
    }

    pub(crate) fn heading(&self, id: DeclarationId) -> Result<Arc<Heading>> {
        self.caches.headings.get(id, || self.index.heading(id).map(Arc::new))
    }

    pub(crate) fn variables(&self, declaration: &Declaration) -> Result<Arc<[Variable]>> {
        self.caches.variables.get(declaration.id, || self.index.variables(declaration).map(Arc::from))
    }

    pub(crate) fn instance(&self, id: InstanceId) -> Result<Arc<Instance>> {
        self.caches.instances.get(id, || self.index.instance(id).map(Arc::new))
    }

    /// Which of the copies in `body` has each of its instructions.
    pub(super) fn inlined_code(&self, body: InstanceId) -> Result<Arc<InlinedCode>> {
        self.caches
            .inlined_code
            .get(body, || InlinedCode::of(self.index, &*self.instance(body)?).map(Arc::new))
    }

    /// Where the variables of `instance` are. `make` works that out the first time.
    pub(crate) fn whereabouts(
        &self,
        instance: InstanceId,
        make: impl FnOnce() -> Arc<Whereabouts>,
    ) -> Arc<Whereabouts> {
        self.caches.whereabouts.get_or_make(instance, make)
    }

    /// Where the variables of `instance` that have `name`, or else all of them, are in scope. `make` works that
    /// out the first time.
    pub(crate) fn visibility(
        &self,
        instance: InstanceId,
        name: Option<&str>,
        make: impl FnOnce() -> Arc<Visibility>,
    ) -> Arc<Visibility> {
        self.caches.visibility.get_or_make((instance, name.map(Into::into)), make)
    }

    /// Whether the compiler has tracked no variable of `body`. `find_out` is asked the first time.
    pub(crate) fn is_untracked(
        &self,
        body: InstanceId,
        find_out: impl FnOnce() -> Result<bool>,
    ) -> Result<bool> {
        self.caches.untracked_bodies.get(body, find_out)
    }

    pub(crate) fn location(&self, id: LocationId) -> Result<Arc<Location>> {
        self.caches.locations.get(id, || self.index.location(id).map(Arc::new))
    }

    pub(crate) fn type_(&self, id: TypeId) -> Result<Arc<Type>> {
        self.caches
            .types
            .get(id, || self.caches.made_types.get(id).map_or_else(|| self.index.type_(id).map(Arc::new), Ok))
    }

    /// A type that the index need not have. [`Self::type_`] knows it from now on.
    pub(crate) fn make_type(&self, recipe: TypeRecipe) -> TypeId {
        self.caches.made_types.make(recipe)
    }

    pub(crate) fn types_named(&self, name: &str) -> Result<Arc<[Arc<Type>]>> {
        let load = || Result::Ok(self.index.types_named(name)?.into_iter().map(Arc::new).collect());
        self.caches.types_by_name.get(name.into(), load)
    }

    pub(crate) fn enumerators_named(&self, name: &str) -> Result<Arc<[Enumerator]>> {
        self.caches.enumerators_by_name.get(name.into(), || self.index.enumerators_named(name).map(Arc::from))
    }

    pub(crate) fn members(&self, id: TypeId) -> Result<Arc<[Member]>> {
        self.caches.members.get(id, || self.index.members(id).map(Arc::from))
    }

    pub(crate) fn member_table(&self, id: TypeId) -> Result<Arc<MemberTable>> {
        self.caches
            .member_tables
            .get(id, || self.members(id).map(|members| Arc::new(MemberTable::new(members))))
    }

    pub(crate) fn unit(&self, id: UnitId) -> Result<Arc<Unit>> {
        self.caches.units.get(id, || self.index.unit(id).map(Arc::new))
    }

    /// How the code of `instance` was compiled.
    pub(crate) fn codegen(&self, instance: &Instance) -> Result<Codegen> {
        if instance.body.is_some() { Ok(self.unit(instance.unit())?.codegen) } else { Ok(Codegen::Optimized) }
    }

    pub(crate) fn file(&self, id: FileId) -> Result<Arc<File>> {
        self.caches.files.get(id, || self.index.file(id).map(Arc::new))
    }

    /// Any object of the same index.
    pub(crate) fn other_object(&self, id: ObjectId) -> Result<Arc<Object>> {
        self.caches.objects.get(id, || self.index.object(id).map(Arc::new))
    }

    /// The instructions of the function, or the part of one, that holds `address`.
    pub(crate) fn code_at(&self, address: Address) -> Result<Option<Arc<Code>>> {
        let load = || Ok(self.index.code_at(address)?.map(|code| (code.range(), Arc::new(code))));
        if self.extent().contains(address) { self.caches.code.get(address, load) } else { Ok(None) }
    }

    /// The symbols at the highest address at or below `address`, the kernel's preferred one first.
    pub(crate) fn holders(&self, address: Address) -> Result<Arc<[Symbol]>> {
        let load = || {
            let aliases = self
                .index
                .last_symbols_in(AddressRange { start: self.object.start, end: address.plus(1) })?;
            let size = aliases.iter().map(|symbol| symbol.size).max().unwrap_or(0);
            let range =
                aliases.first().and_then(|first| first.address).map(|start| AddressRange::sized(start, size));
            Ok(range.map(|range| (range, Arc::from(aliases))))
        };
        Ok(self.caches.holders.get(address, load)?.unwrap_or_default())
    }

    /// `address` as a reader would name it: its symbol and offset, unique or not.
    pub fn label(&self, address: Address) -> Result<String> {
        Ok(self
            .holder(address)?
            .filter(|_| address <= self.object.end)
            .map_or(address.to_string(), |(name, start)| format!("{name}+{}", address.offset_from(start))))
    }

    /// The name and the address of the nearest symbol at or below `address`.
    pub fn holder(&self, address: Address) -> Result<Option<(String, Address)>> {
        Ok(self.holders(address)?.first().and_then(|symbol| Some((symbol.name.clone(), symbol.address?))))
    }

    /// The address of the symbol `name`, if this object has exactly one of that name.
    pub fn address_of(&self, name: &str) -> Result<Option<Address>> {
        let mut symbols = self.index.symbols_named(name)?;
        symbols.retain(|symbol| symbol.object == self.object.id);
        Ok(symbols.first().filter(|_| symbols.len() == 1).and_then(|symbol| symbol.address))
    }

    /// Where the byte at `address` is in a program's file.
    pub fn file_offset(&self, address: Address) -> Option<FileOffset> {
        self.object.segments.iter().find_map(|segment| segment.file_offset(address))
    }

    /// The address of the byte at `offset` in a program's file.
    pub fn address_at(&self, offset: FileOffset) -> Option<Address> {
        self.object.segments.iter().find_map(|segment| segment.address(offset))
    }

    /// Every function whose entry is `address`. If several share the code, the one that it belongs to comes first.
    pub(crate) fn functions_entered_at(&self, address: Address) -> Result<Vec<Arc<Instance>>> {
        let instances = self.index.instances_entered_in(AddressRange::sized(address, 1))?.into_iter();
        let mut functions: Vec<_> =
            instances.filter(|instance| !instance.is_inlined()).map(Arc::new).collect();
        if functions.len() > 1 {
            let owner = self.code_at(address)?.and_then(|code| code.body);
            functions.sort_by_key(|function| Some(function.id) != owner);
        }
        Ok(functions)
    }

    /// The body or the bare function symbol whose entry is `address`.
    pub(crate) fn function_entered_at(&self, address: Address) -> Result<Option<Arc<Instance>>> {
        Ok(self.functions_entered_at(address)?.into_iter().next())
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

    /// Where the line table says that statements start in `instance`, in order.
    pub(crate) fn statements_in(&self, instance: &Instance) -> Result<Arc<[Address]>> {
        self.caches.statements.get(instance.id, || {
            let mut statements = Vec::new();
            for range in instance.ranges() {
                for page in pages_of(range) {
                    let rows = self.rows_near(page)?;
                    let rest = &rows[rows.partition_point(|(_, row)| row.point.address < range.start)..];
                    let own = rest.iter().map(|(_, row)| row).take_while(|row| row.point.address < range.end);
                    statements.extend(own.filter(|row| row.statement).map(|row| row.point.address));
                }
            }
            statements.sort_unstable();
            Result::Ok(statements.into())
        })
    }

    /// The calls and stores in `instance`, in order, if the index has them.
    pub(crate) fn effects_in(&self, instance: &Instance) -> Result<Vec<Effect>> {
        let mut effects = Vec::new();
        for range in instance.ranges() {
            for page in pages_of(range) {
                let in_page = self.caches.effects.get(page, || {
                    let blocks = self.index.line_blocks_at(AddressRange::sized(page, 1))?;
                    Result::Ok(blocks.iter().flat_map(LineBlock::effects).collect())
                })?;
                effects.extend(in_page.iter().filter(|effect| range.contains(effect.address)));
            }
        }
        effects.sort_unstable();
        Ok(effects)
    }

    /// The same as [`Self::functions_entered_at`], but cached: a linker can fold thousands of empty functions together.
    pub(crate) fn sharers_at(&self, entry: Address) -> Result<Sharers> {
        self.caches.sharers.get(entry, || self.functions_entered_at(entry).map(Arc::from))
    }

    pub(crate) fn scope_of(&self, instance: Arc<Instance>) -> Result<Scope> {
        Ok(Scope { declaration: self.declaration(instance.declaration)?, instance })
    }

    /// Where control can go in the function `body`.
    pub(crate) fn graph(&self, body: InstanceId) -> Result<Arc<Graph>> {
        self.caches.graphs.get(body, || {
            let instance = self.instance(body)?;
            let (ranges, mut flows): (Vec<_>, Vec<Flow>) = (instance.ranges().collect(), Vec::new());
            for range in &ranges {
                let mut next = range.start;
                while let Some(code) = self.code_at(next)?.filter(|_| next < range.end) {
                    flows.extend(code.flows());
                    next = code.range().end;
                }
            }
            Result::Ok(Arc::new(Graph::new(instance.address, ranges, flows)))
        })
    }

    /// Keeps the name of the per-CPU variable at `range`, for a back end that has only its address. The index
    /// cannot look such a name up, since per-CPU symbols have no addresses there.
    pub(crate) fn note_per_cpu_variable(&self, name: &str, range: AddressRange) -> Result<()> {
        self.caches
            .per_cpu_variables
            .get(range.start, || Ok(Some((range, (name.into(), range.start)))))
            .map(drop)
    }

    /// The name and the start of the per-CPU variable that holds `address`, if a spec has named it.
    pub(crate) fn per_cpu_variable_at(&self, address: Address) -> Option<(CompactString, Address)> {
        self.caches.per_cpu_variables.get(address, || Ok(None)).ok().flatten()
    }

    pub(crate) fn globals_named(&self, name: &str) -> Result<Arc<[Global]>> {
        self.caches.globals.get(name.into(), || self.index.globals_named(name).map(Arc::from))
    }

    /// The ids of the globals and statics that `unit` defines or declares, in order.
    pub(crate) fn global_ids(&self, unit: UnitId) -> Result<Arc<[GlobalId]>> {
        self.caches.global_ids.get(unit, || Result::Ok(self.unit(unit)?.globals.ids().collect()))
    }

    /// The records of those.
    pub(crate) fn unit_globals(&self, unit: UnitId) -> Result<Arc<[Global]>> {
        self.caches.unit_globals.get(unit, || -> Result<Arc<[Global]>> {
            self.global_ids(unit)?.iter().map(|&id| Ok(self.index.global(id)?)).collect()
        })
    }

    /// The type under any typedefs and qualifiers, or `None` for `void`.
    pub(crate) fn stripped_type(&self, id: Option<TypeId>) -> Result<Option<Arc<Type>>> {
        let Some(id) = id else { return Ok(None) };
        self.caches.stripped_types.get(id, || {
            let mut next = Some(id);
            for _ in 0..TYPEDEF_CHAIN {
                match next.map(|id| self.type_(id)).transpose()? {
                    Some(alias) if matches!(alias.kind, TypeKind::Typedef | TypeKind::Qualified) => {
                        next = alias.target
                    }
                    found => return Result::Ok(found),
                }
            }
            Ok(None)
        })
    }

    /// Every definition that the struct, union or enum `declared`, which is only a name, may stand for.
    pub(crate) fn definitions_of(&self, declared: &Type) -> Result<Arc<[Arc<Type>]>> {
        self.caches.definitions.get(declared.id, || {
            let namesakes = self.index.types_named(declared.name.as_deref().unwrap_or_default())?;
            let defines =
                |found: &Type| !found.declared && found.kind == declared.kind && !found.units.is_empty();
            Result::Ok(namesakes.into_iter().filter(defines).map(Arc::new).collect())
        })
    }
}

/// The pages of the line table that `range` lies in.
fn pages_of(range: AddressRange) -> impl Iterator<Item = Address> {
    (LineBlock::page_of(range.start).0..range.end.0).step_by(LineBlock::PAGE_SIZE as usize).map(Address)
}
