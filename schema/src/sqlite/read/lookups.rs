//! The questions that an index answers, each through a key or a SQLite index.

use std::collections::hash_map::Entry;

use rusqlite::types::ValueRef;

use super::{Index, UNDECODABLE_ROW};
use crate::format::table::Record;
use crate::sqlite::statements::Direction::{Down, Up};
use crate::{
    Address, AddressRange, Code, Declaration, DeclarationId, File, FileId, FunctionNames, Global, GlobalId,
    Heading, Instance, InstanceId, LineBlock, LinePage, Location, LocationId, Marker, Member, NameClues,
    NameUses, Object, ObjectId, Result, StoredLocation, Symbol, SymbolKind, Type, TypeId, Unit, UnitId,
    Variable, join_scope,
};

/// Variable rows are read in aligned runs of this many. A function's rows lie close together, and a run costs
/// little more to read than one row.
const VARIABLE_ROWS_PER_READ: u32 = 8;

/// An address as it is stored. A kernel's are negative, but keep their order among themselves.
fn sql_address(address: Address) -> i64 {
    address.0 as i64
}

impl Index {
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

    /// Whether there is an object with this id.
    pub fn has_object(&self, id: ObjectId) -> Result<bool> {
        Ok(self.first::<Object>("WHERE id = ?", Up, [id.0])?.is_some())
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

    /// Calls `visit` with the names of the functions of `object` that fit `clues`, and maybe with
    /// others. Those that can take a probe come first, in order.
    pub fn each_function_name(
        &self,
        object: ObjectId,
        clues: NameClues<'_>,
        mut visit: impl FnMut(&str, NameUses),
    ) -> Result<()> {
        let mut lists = FunctionNames::ids(object).into_iter().take(if clues.probeable { 1 } else { 2 });
        lists.try_for_each(|ids| self.each_name_in(ids, clues, &mut visit))
    }

    fn each_name_in(
        &self,
        ids: std::ops::Range<u64>,
        clues: NameClues<'_>,
        visit: &mut impl FnMut(&str, NameUses),
    ) -> Result<()> {
        let last_before = |end: u64| {
            self.first::<FunctionNames>("WHERE id >= ? AND id < ?", Down, [ids.start as i64, end as i64])
        };
        let Some(last) = last_before(ids.end)? else { return Ok(()) };
        let prefix = if clues.in_any_scope && last.has_scopes { "" } else { clues.prefix };
        let finder = memchr::memmem::Finder::new(clues.needle);
        // A binary search for the last row that starts below the prefix.
        let (mut low, mut high) = (ids.start, last.id());
        while low < high && !prefix.is_empty() {
            let middle = (low + high).div_ceil(2);
            if last_before(middle + 1)?.is_some_and(|row| row.first() < prefix) {
                low = middle;
            } else {
                high = middle - 1;
            }
        }
        self.scan("WHERE id >= ? AND id < ?", Up, [low as i64, ids.end as i64], |row: FunctionNames| {
            row.each_containing(&finder, &mut *visit);
            row.first() < prefix || row.first().starts_with(prefix)
        })
    }

    /// A function.
    pub fn declaration(&self, id: DeclarationId) -> Result<Declaration> {
        self.by_id(id.0)
    }

    /// The name and the line of a function.
    pub fn heading(&self, id: DeclarationId) -> Result<Heading> {
        let query = ["SELECT scope, name, line FROM ", Declaration::TABLE.name, " WHERE rowid = ?"].concat();
        let heading = |row: &rusqlite::Row<'_>| {
            let name = join_scope(row.get_ref(0)?.as_str_or_null()?, row.get_ref(1)?.as_str()?);
            Ok(Heading { qualified_name: name.into(), line: row.get(2)? })
        };
        self.checked(
            self.connection
                .prepare_cached(&query)
                .and_then(|mut statement| statement.query_row([id.0], heading)),
        )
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
        let mut known = self.variable_rows.borrow_mut();
        let variable = |(position, (id, line)): (u32, (u32, u32))| {
            let rows = match known.entry(id / VARIABLE_ROWS_PER_READ) {
                Entry::Occupied(rows) => rows.into_mut(),
                Entry::Vacant(place) => {
                    place.insert(self.select_run(id - id % VARIABLE_ROWS_PER_READ, VARIABLE_ROWS_PER_READ)?)
                }
            };
            let row = rows.iter().find(|row| row.id == id).ok_or(rusqlite::Error::QueryReturnedNoRows);
            Ok(self.checked(row)?.variable(position, line))
        };
        (0..).zip(declaration.locals.variables.iter()).map(variable).collect()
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

    /// How many instances there are.
    pub fn instance_count(&self) -> Result<u64> {
        Ok(self.first::<Instance>("", Down, [])?.map_or(0, |last| u64::from(last.id.0) + 1))
    }

    /// Calls `visit` with every instance that has a range for which `is_wanted` holds. It reads the whole table,
    /// but decodes only the ranges of the other rows.
    pub fn each_instance_with_range(
        &self,
        is_wanted: impl Fn(AddressRange) -> bool,
        mut visit: impl FnMut(&Instance),
    ) -> Result<()> {
        let mut read = || {
            let mut statement = self.connection.prepare_cached(&Instance::TABLE.lookup("", Up))?;
            let mut rows = statement.query([])?;
            while let Some(row) = rows.next()? {
                let cell = |column| row.get_ref(column).unwrap_or(ValueRef::Null);
                if Instance::ranges_in_row(cell).ok_or(UNDECODABLE_ROW)?.any(&is_wanted) {
                    visit(&Instance::decode(cell).ok_or(UNDECODABLE_ROW)?);
                }
            }
            Ok(())
        };
        self.checked(read())
    }

    /// Calls `visit` with the id, the scope and the name of every function. It is several times faster than
    /// reading whole records.
    pub fn each_declaration_name(
        &self,
        mut visit: impl FnMut(DeclarationId, Option<&str>, &str),
    ) -> Result<()> {
        let mut read = || {
            let query = ["SELECT id, scope, name FROM ", Declaration::TABLE.name, " NOT INDEXED"].concat();
            let mut statement = self.connection.prepare_cached(&query)?;
            let mut rows = statement.query([])?;
            while let Some(row) = rows.next()? {
                visit(
                    DeclarationId(row.get(0)?),
                    row.get_ref(1)?.as_str_or_null()?,
                    row.get_ref(2)?.as_str()?,
                );
            }
            Ok(())
        };
        self.checked(read())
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

    /// The constants called `name`, in every enumeration.
    pub fn enumerators_named(&self, name: &str) -> Result<Vec<crate::Enumerator>> {
        self.select("WHERE name = ?", [name])
    }

    /// The types called `name`.
    pub fn types_named(&self, name: &str) -> Result<Vec<Type>> {
        self.select("WHERE name = ?", [name])
    }

    /// The members of a struct or union, in order.
    pub fn members(&self, owner: TypeId) -> Result<Vec<Member>> {
        self.select("WHERE owner = ?", [owner.0])
    }

    /// The constants of an enumeration, in order.
    pub fn enumerators(&self, owner: TypeId) -> Result<Vec<crate::Enumerator>> {
        self.select("WHERE owner = ?", [owner.0])
    }

    /// The symbols called `name`, in every object.
    pub fn symbols_named(&self, name: &str) -> Result<Vec<Symbol>> {
        self.select("WHERE name = ?", [name])
    }

    /// The symbol in `range` that has the lowest address.
    pub fn first_symbol_in(&self, range: AddressRange) -> Result<Option<Symbol>> {
        self.first(
            "WHERE address >= ? AND address < ?",
            Up,
            [sql_address(range.start), sql_address(range.end)],
        )
    }

    /// The symbols in `range`, from the highest address down, for as long as `wanted` holds.
    pub fn symbols_downward(&self, range: AddressRange, wanted: impl FnMut(Symbol) -> bool) -> Result<()> {
        let clause = "WHERE address >= ? AND address < ?";
        self.scan(clause, Down, [sql_address(range.start), sql_address(range.end)], wanted)
    }

    /// The names of the symbols in `range`, from the highest address down.
    pub fn symbol_names_in(&self, range: AddressRange) -> Result<Vec<String>> {
        let mut names = Vec::new();
        self.symbols_downward(range, |symbol| {
            names.push(symbol.name);
            true
        })?;
        Ok(names)
    }

    /// The symbols at the highest address in `range` that has any, the kernel's preferred one first. An
    /// [implementation](SymbolKind::Implementation) only borrows its name, and does not count.
    pub fn last_symbols_in(&self, range: AddressRange) -> Result<Vec<Symbol>> {
        let mut aliases: Vec<Symbol> = Vec::new();
        self.symbols_downward(range, |symbol| {
            let is_alias = aliases.first().is_none_or(|first| first.address == symbol.address);
            if is_alias && symbol.kind != SymbolKind::Implementation {
                aliases.push(symbol);
            }
            is_alias
        })?;
        aliases.reverse();
        Ok(aliases)
    }

    /// The stretch of code that holds `address`.
    pub fn code_at(&self, address: Address) -> Result<Option<Code>> {
        let below: Option<Code> = self.first("WHERE address <= ?", Down, [sql_address(address)])?;
        Ok(below.filter(|code| code.range().contains(address)))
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
        // The `+` keeps SQLite from using `page` to choose how it searches.
        let clause =
            "WHERE file = ? AND first_line <= ? AND first_line + lines > ? AND +page >= ? AND +page < ?";
        self.select(clause, [file.0.into(), last.into(), first.into(), start, end])
    }

    /// Whether `file` has lines in `code`.
    pub fn has_lines(&self, file: FileId, code: AddressRange) -> Result<bool> {
        let (start, end) = (sql_address(LineBlock::page_of(code.start)), sql_address(code.end));
        let clause = "WHERE file = ? AND +page >= ? AND +page < ?";
        Ok(self.first::<LineBlock>(clause, Up, [file.0.into(), start, end])?.is_some())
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
