//! One object of an index, as the thing to probe, with what has been read of it so far.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use probedex_schema::{
    Address, AddressRange, ArchFacts, Code, Codegen, Declaration, DeclarationId, Feature, File, FileId,
    ImageKind, Index, Instance, InstanceId, Location, LocationId, Member, Object, ObjectId, Type, TypeId,
    Unit, UnitId, Variable,
};

use crate::error::{Error, Result};
use crate::reason::similar;
use crate::sites::flow::Graph;
use crate::sites::format_1::{Doubts, KernelDoubts};

/// Records that have been read, by id.
pub(crate) struct Cache<K, V>(RefCell<HashMap<K, V>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub(crate) fn get<E: Into<Error>>(
        &self,
        key: K,
        load: impl FnOnce() -> std::result::Result<V, E>,
    ) -> Result<V> {
        if let Some(known) = self.0.borrow().get(&key) {
            return Ok(known.clone());
        }
        let value = load().map_err(Into::into)?;
        self.0.borrow_mut().insert(key, value.clone());
        Ok(value)
    }
}

/// Records that have been read, by the addresses that they cover.
pub(crate) struct RangeCache<V>(RefCell<BTreeMap<Address, (Address, V)>>);

impl<V> Default for RangeCache<V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<V: Clone> RangeCache<V> {
    pub(crate) fn get(
        &self,
        address: Address,
        load: impl FnOnce() -> Result<Option<(AddressRange, V)>>,
    ) -> Result<Option<V>> {
        if let Some((_, (_, known))) =
            self.0.borrow().range(..=address).next_back().filter(|(_, (end, _))| address < *end)
        {
            return Ok(Some(known.clone()));
        }
        let Some((range, value)) = load()? else { return Ok(None) };
        self.0.borrow_mut().insert(range.start, (range.end, value.clone()));
        Ok(Some(value))
    }
}

#[derive(Default)]
pub(crate) struct Caches {
    declarations: Cache<DeclarationId, Arc<Declaration>>,
    variables: Cache<DeclarationId, Arc<[Variable]>>,
    instances: Cache<InstanceId, Arc<Instance>>,
    locations: Cache<LocationId, Arc<Location>>,
    types: Cache<TypeId, Arc<Type>>,
    members: Cache<TypeId, Arc<[Member]>>,
    units: Cache<UnitId, Arc<Unit>>,
    files: Cache<FileId, Arc<File>>,
    objects: Cache<ObjectId, Arc<Object>>,
    code: RangeCache<Arc<Code>>,
    pub(crate) bare_types: Cache<TypeId, Option<Arc<Type>>>,
    pub(crate) namesakes: Cache<TypeId, Arc<[Arc<Type>]>>,
    pub(crate) anchors: RangeCache<Arc<[probedex_schema::Symbol]>>,
    pub(crate) graphs: Cache<InstanceId, Arc<Graph>>,
    pub(crate) doubts: Cache<Address, Arc<Doubts>>,
    pub(crate) kernel_doubts: Cache<(), KernelDoubts>,
    pub(crate) effects: Cache<Address, Arc<[probedex_schema::Effect]>>,
    pub(crate) line_pages: Cache<Address, Arc<[(FileId, probedex_schema::LineRow)]>>,
    pub(crate) sharers: Cache<Address, crate::shared_code::Sharers>,
    pub(crate) globals: Cache<String, Arc<[probedex_schema::Global]>>,
}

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
    pub(crate) caches: Caches,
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

    pub(crate) fn has(&self, feature: Feature) -> bool {
        self.kernel.unwrap_or(self.index).image().features.has(feature)
    }

    pub(crate) fn extent(&self) -> AddressRange {
        AddressRange { start: self.object.start, end: self.object.end }
    }

    pub(crate) fn declaration(&self, id: DeclarationId) -> Result<Arc<Declaration>> {
        self.caches.declarations.get(id, || self.index.declaration(id).map(Arc::new))
    }

    pub(crate) fn variables(&self, declaration: &Declaration) -> Result<Arc<[Variable]>> {
        self.caches.variables.get(declaration.id, || self.index.variables(declaration).map(Arc::from))
    }

    pub(crate) fn instance(&self, id: InstanceId) -> Result<Arc<Instance>> {
        self.caches.instances.get(id, || self.index.instance(id).map(Arc::new))
    }

    pub(crate) fn location(&self, id: LocationId) -> Result<Arc<Location>> {
        self.caches.locations.get(id, || self.index.location(id).map(Arc::new))
    }

    pub(crate) fn type_(&self, id: TypeId) -> Result<Arc<Type>> {
        self.caches.types.get(id, || self.index.type_(id).map(Arc::new))
    }

    pub(crate) fn members(&self, id: TypeId) -> Result<Arc<[Member]>> {
        self.caches.members.get(id, || self.index.members(id).map(Arc::from))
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

    pub(crate) fn other_object(&self, id: ObjectId) -> Result<Arc<Object>> {
        self.caches.objects.get(id, || self.index.object(id).map(Arc::new))
    }

    pub(crate) fn code_at(&self, address: Address) -> Result<Option<Arc<Code>>> {
        let load = || Ok(self.index.code_at(address)?.map(|code| (code.range(), Arc::new(code))));
        if self.extent().contains(address) { self.caches.code.get(address, load) } else { Ok(None) }
    }
}
