//! Reading an index.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::{Connection, Params};

use super::table::Record;
use super::{checksum, header};
use crate::records::variable::VariableTraits;
use crate::{
    Address, AddressRange, Code, Declaration, DeclarationId, Error, File, FileId, FunctionNames, Global,
    GlobalId, Image, Instance, InstanceId, LineBlock, LinePage, Location, LocationId, Marker, Member,
    NameClues, NameUses, Object, ObjectId, Result, StoredLocation, Symbol, Type, TypeId, Unit, UnitId,
    Variable,
};

const TRAITS_PER_READ: u32 = 8;

/// An open index. Every page is checked as it is read.
pub struct Index {
    connection: Connection,
    path: PathBuf,
    image: Image,
    /// The rows that have been read, in runs. Neighbouring functions share most of theirs.
    traits: RefCell<HashMap<u32, Vec<VariableTraits>>>,
}

/// How much an index holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Modules, the unreadable ones included.
    pub modules: u64,
    /// Compile units.
    pub units: u64,
    /// Function bodies with DWARF.
    pub functions: u64,
    /// Inlined copies.
    pub inline_instances: u64,
    /// Distinct types.
    pub types: u64,
    /// Symbols.
    pub symbols: u64,
}

fn sql_address(address: Address) -> i64 {
    address.0 as i64
}

fn damaged(path: &Path, error: &rusqlite::Error) -> Error {
    let detail = match error.sqlite_error() {
        Some(error) if error.extended_code.get() == rusqlite::ffi::SQLITE_IOERR_DATA => {
            "a page fails its checksum".into()
        }
        _ => error.to_string(),
    };
    Error::Damaged { path: path.into(), detail }
}

/// Gives `visit` the records of `R`'s table that `clause` selects, for as long as it returns true.
fn scan<R: Record>(
    connection: &Connection,
    clause: &str,
    params: impl Params,
    mut visit: impl FnMut(R) -> bool,
) -> rusqlite::Result<()> {
    let mut statement =
        connection.prepare_cached(&["SELECT * FROM ", R::TABLE.name, " ", clause].concat())?;
    let mut rows = statement.query(params)?;
    while let Some(row) = rows.next()?
        && visit(R::decode(row).ok_or(rusqlite::Error::InvalidQuery)?)
    {}
    Ok(())
}

fn select<R: Record>(connection: &Connection, clause: &str, params: impl Params) -> rusqlite::Result<Vec<R>> {
    let mut records = Vec::new();
    let keep = |record| {
        records.push(record);
        true
    };
    scan(connection, clause, params, keep).map(|()| records)
}

/// Loads the schema without the views, which take longer to parse than most questions do to answer.
/// Each has an expression too deep for this limit, and a writable schema lets SQLite go on past it.
fn load_tables(connection: &Connection) -> rusqlite::Result<Image> {
    let usual = connection.set_limit(Limit::SQLITE_LIMIT_EXPR_DEPTH, 2)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
    // One long transaction spares every later statement its own.
    connection.execute_batch("BEGIN")?;
    let image = only(select(connection, "", [])?);
    connection.set_limit(Limit::SQLITE_LIMIT_EXPR_DEPTH, usual)?;
    image
}

fn only<R>(mut records: Vec<R>) -> rusqlite::Result<R> {
    records.pop().ok_or(rusqlite::Error::QueryReturnedNoRows)
}

impl Index {
    /// Opens the index at `path`, read-only.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        header::check(path)?;
        let open = || {
            let connection = checksum::open_for_reading(path)?;
            connection.set_prepared_statement_cache_capacity(64);
            let image = load_tables(&connection)?;
            Ok(Self { connection, path: path.into(), image, traits: RefCell::default() })
        };
        open().map_err(|error| damaged(path, &error))
    }

    /// The same index, for a file that is being moved to `path`.
    pub fn shown_as(self, path: &Path) -> Self {
        Self { path: path.into(), ..self }
    }

    /// The file's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The facts that hold for the whole index.
    pub fn image(&self) -> &Image {
        &self.image
    }

    /// The read-only connection, ready for queries on the views.
    pub fn connection(&self) -> Result<&Connection> {
        if !self.connection.is_autocommit() {
            self.checked(self.connection.execute_batch("COMMIT; PRAGMA writable_schema = RESET"))?;
        }
        Ok(&self.connection)
    }

    /// For an error of a query on [`connection`](Self::connection), the damage that it shows, if any.
    pub fn as_damage(&self, error: &rusqlite::Error) -> Option<Error> {
        use rusqlite::ErrorCode::{DatabaseCorrupt, SystemIoFailure};
        matches!(error.sqlite_error_code()?, DatabaseCorrupt | SystemIoFailure)
            .then(|| damaged(&self.path, error))
    }

    /// Checks every page and every SQLite index of the file.
    pub fn verify(&self) -> Result<()> {
        let bad_page = std::fs::File::open(&self.path).and_then(checksum::first_bad_page);
        let detail = match bad_page.map_err(|cause| Error::Io { path: self.path.clone(), cause })? {
            Some(page) => format!("page {page} fails its checksum"),
            None => {
                self.checked(self.connection()?.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0)))?
            }
        };
        if detail == "ok" { Ok(()) } else { Err(Error::Damaged { path: self.path.clone(), detail }) }
    }

    /// Counts what the index holds.
    pub fn counts(&self) -> Result<Counts> {
        let count = |sql: &str| {
            self.checked(self.connection.query_row(sql, [], |row| row.get::<_, i64>(0)))
                .map(|count| count as u64)
        };
        Ok(Counts {
            modules: count("SELECT count(*) FROM _objects WHERE id > 0")?,
            units: count("SELECT count(*) FROM _units")?,
            functions: count("SELECT count(*) FROM _bodies")?,
            inline_instances: count("SELECT coalesce(sum(inlines), 0) FROM _declarations")?,
            types: count("SELECT count(*) FROM _types")?,
            symbols: count("SELECT count(*) FROM _symbols")?,
        })
    }

    fn checked<T>(&self, result: rusqlite::Result<T>) -> Result<T> {
        result.map_err(|error| damaged(&self.path, &error))
    }

    fn select<R: Record>(&self, clause: &str, params: impl Params) -> Result<Vec<R>> {
        self.checked(select(&self.connection, clause, params))
    }

    fn scan<R: Record>(&self, clause: &str, params: impl Params, visit: impl FnMut(R) -> bool) -> Result<()> {
        self.checked(scan(&self.connection, clause, params, visit))
    }

    fn by_id<R: Record>(&self, id: u32) -> Result<R> {
        let mut found = None;
        self.scan("WHERE rowid = ?", [id], |record| found.replace(record).is_some())?;
        self.checked(found.ok_or(rusqlite::Error::QueryReturnedNoRows))
    }

    /// The `count` records from the id `first` on.
    fn select_run<R: Record>(&self, first: u32, count: u32) -> Result<Vec<R>> {
        if count == 0 {
            Ok(Vec::new())
        } else {
            self.select("WHERE id >= ? AND id < ?", [first.into(), i64::from(first) + i64::from(count)])
        }
    }

    /// The records named `name`, or `name` followed by `separator` and anything.
    fn by_stem<R: Record>(&self, name: &str, separator: u8) -> Result<Vec<R>> {
        let (from, to) =
            (format!("{name}{}", separator as char), format!("{name}{}", (separator + 1) as char));
        let mut records = self.select("WHERE name = ?", [name])?;
        records.extend(self.select("WHERE name >= ? AND name < ?", [from, to])?);
        Ok(records)
    }

    /// An object.
    pub fn object(&self, id: ObjectId) -> Result<Object> {
        self.by_id(id.0)
    }

    /// The objects called `name`.
    pub fn objects_named(&self, name: &str) -> Result<Vec<Object>> {
        self.select("WHERE name = ?", [name])
    }

    /// Every object.
    pub fn objects(&self) -> Result<Vec<Object>> {
        self.select("", [])
    }

    /// The modules that could not be read.
    pub fn unreadable_objects(&self) -> Result<Vec<Object>> {
        self.select("WHERE error NOT NULL", [])
    }

    /// A compile unit.
    pub fn unit(&self, id: UnitId) -> Result<Unit> {
        self.by_id(id.0)
    }

    /// A source file.
    pub fn file(&self, id: FileId) -> Result<File> {
        self.by_id(id.0)
    }

    /// The source files whose last component is `name`.
    pub fn files_named(&self, name: &str) -> Result<Vec<File>> {
        self.select("WHERE name = ?", [name])
    }

    /// Calls `visit`, in order, with the names of the functions of `object` that fit `clues`, and
    /// maybe with others.
    pub fn each_function_name(
        &self,
        object: ObjectId,
        clues: NameClues<'_>,
        mut visit: impl FnMut(&str, NameUses),
    ) -> Result<()> {
        let ids = FunctionNames::ids(object);
        let last_before = |end: u64| {
            let clause = "WHERE id >= ? AND id < ? ORDER BY id DESC LIMIT 1";
            Result::Ok(self.select::<FunctionNames>(clause, [ids.start as i64, end as i64])?.pop())
        };
        let Some(last) = last_before(ids.end)? else { return Ok(()) };
        let prefix = if clues.in_any_scope && last.has_scopes { "" } else { clues.prefix }.as_bytes();
        let finder = memchr::memmem::Finder::new(clues.needle);
        // A binary search for the last row that starts below the prefix.
        let (mut low, mut high) = (ids.start, last.id());
        while low < high && !prefix.is_empty() {
            let middle = (low + high).div_ceil(2);
            match last_before(middle + 1)?.is_some_and(|row| row.first() < prefix) {
                true => low = middle,
                false => high = middle - 1,
            }
        }
        self.scan("WHERE id >= ? AND id < ?", [low as i64, ids.end as i64], |row: FunctionNames| {
            row.each_containing(&finder, &mut visit);
            row.first() < prefix || row.first().starts_with(prefix)
        })
    }

    /// A function.
    pub fn declaration(&self, id: DeclarationId) -> Result<Declaration> {
        self.by_id(id.0)
    }

    /// The functions called `name`, in every object.
    pub fn declarations_named(&self, name: &str) -> Result<Vec<Declaration>> {
        self.select("WHERE name = ?", [name])
    }

    /// The functions called `name` or `name<…>`, in every object.
    pub fn declarations_with_generics(&self, name: &str) -> Result<Vec<Declaration>> {
        self.by_stem(name, b'<')
    }

    /// The functions whose mangled name is `name`.
    pub fn declarations_linked_as(&self, name: &str) -> Result<Vec<Declaration>> {
        self.select("WHERE linkage_name = ?", [crate::NameHash::of(name.as_bytes()).0 as i64])
    }

    /// The functions of `object` that are defined in `file`.
    pub fn declarations_in(&self, file: FileId, object: ObjectId) -> Result<Vec<Declaration>> {
        self.select("WHERE file = ? AND object = ?", [file.0, object.0])
    }

    /// A function's variables, by position.
    pub fn variables(&self, declaration: &Declaration) -> Result<Vec<Variable>> {
        let mut known = self.traits.borrow_mut();
        let variable = |(position, (id, line)): (u32, (u32, u32))| {
            let rows = match known.entry(id / TRAITS_PER_READ) {
                Entry::Occupied(rows) => rows.into_mut(),
                Entry::Vacant(place) => {
                    place.insert(self.select_run(id - id % TRAITS_PER_READ, TRAITS_PER_READ)?)
                }
            };
            let traits =
                rows.iter().find(|traits| traits.id == id).ok_or(rusqlite::Error::QueryReturnedNoRows);
            Ok(self.checked(traits)?.variable(position, line))
        };
        (0..).zip(declaration.listed_variables()).map(variable).collect()
    }

    /// A body or an inlined copy.
    pub fn instance(&self, id: InstanceId) -> Result<Instance> {
        self.by_id(id.0)
    }

    /// A function's bodies and, if `inlines`, its inlined copies, each in address order.
    pub fn instances_of(&self, declaration: &Declaration, inlines: bool) -> Result<Vec<Instance>> {
        let count = declaration.bodies.saturating_add(if inlines { declaration.inlines } else { 0 });
        self.select_run(declaration.first_instance.0, count)
    }

    /// The instances whose entry is in `range`, in address order.
    pub fn instances_entered_in(&self, range: AddressRange) -> Result<Vec<Instance>> {
        self.select("WHERE address >= ? AND address < ?", [sql_address(range.start), sql_address(range.end)])
    }

    /// A location.
    pub fn location(&self, id: LocationId) -> Result<Location> {
        Ok(self.by_id::<StoredLocation>(id.0)?.location())
    }

    /// The globals and file-level statics called `name`, in every object.
    pub fn globals_named(&self, name: &str) -> Result<Vec<Global>> {
        self.select("WHERE name = ?", [name])
    }

    /// A global or file-level static.
    pub fn global(&self, id: GlobalId) -> Result<Global> {
        self.by_id(id.0)
    }

    /// A type.
    pub fn type_(&self, id: TypeId) -> Result<Type> {
        self.by_id(id.0)
    }

    /// The types called `name`.
    pub fn types_named(&self, name: &str) -> Result<Vec<Type>> {
        self.select("WHERE name = ?", [name])
    }

    /// The members of a struct or union, in order.
    pub fn members(&self, owner: TypeId) -> Result<Vec<Member>> {
        self.select("WHERE owner = ?", [owner.0])
    }

    /// The symbols called `name`, in every object.
    pub fn symbols_named(&self, name: &str) -> Result<Vec<Symbol>> {
        self.select("WHERE name = ?", [name])
    }

    /// The symbols in `range`, from the highest address down, for as long as `wanted` holds.
    pub fn symbols_downward(&self, range: AddressRange, wanted: impl FnMut(Symbol) -> bool) -> Result<()> {
        let clause = "WHERE address >= ? AND address < ? ORDER BY address DESC";
        self.scan(clause, [sql_address(range.start), sql_address(range.end)], wanted)
    }

    /// The stretch of code that holds `address`.
    pub fn code_at(&self, address: Address) -> Result<Option<Code>> {
        let below: Vec<Code> =
            self.select("WHERE address <= ? ORDER BY address DESC LIMIT 1", [sql_address(address)])?;
        Ok(below.into_iter().find(|code| code.range().contains(address)))
    }

    /// The line blocks of `file` in `code` that may have rows from line `first` to line `last`.
    pub fn line_blocks_of(
        &self,
        file: FileId,
        first: u32,
        last: u32,
        code: AddressRange,
    ) -> Result<Vec<LineBlock>> {
        let (start, end) = (sql_address(LineBlock::page_of(code.start)), sql_address(code.end));
        let clause =
            "WHERE file = ? AND first_line <= ? AND first_line + lines > ? AND +page >= ? AND +page < ?";
        self.select(clause, [file.0.into(), last.into(), first.into(), start, end])
    }

    /// Whether `file` has lines in `code`.
    pub fn has_lines(&self, file: FileId, code: AddressRange) -> Result<bool> {
        let (start, end) = (sql_address(LineBlock::page_of(code.start)), sql_address(code.end));
        let clause = "WHERE file = ? AND +page >= ? AND +page < ? LIMIT 1";
        Ok(!self.select::<LineBlock>(clause, [file.0.into(), start, end])?.is_empty())
    }

    /// The line blocks of the pages that `range` touches.
    pub fn line_blocks_at(&self, range: AddressRange) -> Result<Vec<LineBlock>> {
        let first = LineBlock::page_of(range.start);
        let pages: Vec<LinePage> =
            self.select("WHERE page >= ? AND page < ?", [sql_address(first), sql_address(range.end)])?;
        let blocks = |page: &LinePage| self.select_run(page.first_block, page.blocks);
        Ok(pages.iter().map(blocks).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Every SDT marker.
    pub fn markers(&self) -> Result<Vec<Marker>> {
        self.select("", [])
    }
}
