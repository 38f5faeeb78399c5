//! The SQL that creates and reads the tables.

use rusqlite::Connection;
use xxhash_rust::xxh3::xxh3_64;

use crate::format::manifest::ManifestEntry;
use crate::format::table::Table;

/// The order in which a lookup gives its rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Up,
    Down,
}

impl Table {
    /// The query for the rows that `clause` selects. If the clause starts with an indexed column, as
    /// `WHERE name = ?` does, it reads that column's index, and otherwise the table itself. Rows come
    /// in the order of that column and then of their keys.
    ///
    /// The query names both the index and the order, so that a user's `ANALYZE` or `CREATE INDEX` cannot
    /// change an answer or slow it down.
    pub(crate) fn lookup(&self, clause: &str, direction: Direction) -> String {
        let first_column = clause.strip_prefix("WHERE ").and_then(|rest| rest.split(' ').next());
        let indexed = first_column.filter(|column| self.indexed.contains(column));
        let path = match indexed {
            Some(column) => [" INDEXED BY ", self.name, "_by_", column],
            // SQLite ignores NOT INDEXED on a table without a rowid. This is its name for the primary key.
            None if self.key_columns > 1 => [" INDEXED BY ", "sqlite_autoindex_", self.name, "_1"],
            None => [" NOT INDEXED", "", "", ""],
        };
        let mut query = String::with_capacity(200);
        query.extend(["SELECT * FROM ", self.name].into_iter().chain(path).chain([
            " ",
            clause,
            " ORDER BY ",
        ]));
        for column in indexed.into_iter().chain(self.columns[..self.key_columns].iter().map(|key| key.0)) {
            query.extend([column, if direction == Direction::Down { " DESC," } else { "," }]);
        }
        query.pop();
        query
    }

    pub(crate) fn definition(&self) -> String {
        let mut columns: Vec<String> =
            self.columns.iter().map(|(name, kind)| format!("{name} {kind}")).collect();
        if self.key_columns == 1 {
            columns[0] = format!("{} INTEGER PRIMARY KEY", self.columns[0].0);
            return format!("CREATE TABLE {}({})", self.name, columns.join(","));
        }
        let key = format!("PRIMARY KEY({},{})", self.columns[0].0, self.columns[1].0);
        format!("CREATE TABLE {}({},{key}) WITHOUT ROWID", self.name, columns.join(","))
    }

    /// The table that the [`Writer`](crate::Writer) fills in place of this one. It has the same b-tree, but its
    /// columns have no types. A rowid key is not declared either, so its column has to be given NULL, which is
    /// what SQLite stores in an `INTEGER PRIMARY KEY` column.
    pub(crate) fn imposter(&self) -> String {
        let columns: Vec<&str> = self.columns.iter().map(|column| column.0).collect();
        imposter(self.name, &columns, if self.key_columns == 1 { 0 } else { self.key_columns })
    }

    /// The table that is filled in place of an index. An index entry is the value followed by its row's key,
    /// and a `WITHOUT ROWID` table whose key is all of those columns is stored in the same way.
    pub(crate) fn index_imposter(&self, column: &str) -> String {
        let columns = &["a", "b", "c"][..=self.key_columns];
        imposter(&self.index_name(column), columns, columns.len())
    }

    pub(crate) fn index_definition(&self, column: &str) -> String {
        format!("CREATE INDEX {} ON {}({column}) WHERE {column} NOT NULL", self.index_name(column), self.name)
    }

    pub(crate) fn index_name(&self, column: &str) -> String {
        format!("{}_by_{column}", self.name)
    }
}

fn imposter(name: &str, columns: &[&str], key_columns: usize) -> String {
    let (key, columns) = (columns[..key_columns].join(","), columns.join(","));
    match key_columns {
        0 => format!("CREATE TABLE {name}({columns})"),
        _ => format!("CREATE TABLE {name}({columns},PRIMARY KEY({key})) WITHOUT ROWID"),
    }
}

/// What `sqlite_schema` holds now, apart from SQLite's own tables. No entry has a digest of rows.
pub(crate) fn schema_entries(connection: &Connection) -> rusqlite::Result<Vec<ManifestEntry>> {
    let query = "SELECT name, rootpage, sql FROM sqlite_schema
        WHERE type != 'trigger' AND name NOT GLOB 'sqlite_*' ORDER BY rowid";
    let mut ids = 0..;
    let entry = |row: &rusqlite::Row<'_>| {
        Ok(ManifestEntry {
            id: ids.next().unwrap_or_default(),
            name: row.get(0)?,
            root_page: row.get(1)?,
            definition: xxh3_64(row.get::<_, String>(2)?.as_bytes()),
            rows: None,
        })
    };
    connection.prepare(query)?.query_map([], entry)?.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::tables::TABLES;

    /// For each key and indexed column, the planner is offered a better-looking index in another order.
    #[test]
    fn a_lookup_reads_only_our_own_b_tree_and_sorts_nothing() {
        for table in TABLES {
            for column in table.indexed.iter().chain([&table.columns[0].0]) {
                let connection = rusqlite::Connection::open_in_memory().unwrap();
                let mut statements = vec![table.definition()];
                statements.extend(table.indexed.iter().map(|column| table.index_definition(column)));
                let all: Vec<String> =
                    table.columns.iter().map(|column| format!("{} DESC", column.0)).collect();
                statements.push(format!(
                    "CREATE INDEX theirs ON {}({column}, {})",
                    table.name,
                    all.join(",")
                ));
                connection.execute_batch(&statements.join(";")).unwrap();
                for direction in [Direction::Up, Direction::Down] {
                    let query = table.lookup(&format!("WHERE {column} >= 1 AND {column} < 9"), direction);
                    let mut explain = connection.prepare(&format!("EXPLAIN QUERY PLAN {query}")).unwrap();
                    let plan: Vec<String> =
                        explain.query_map([], |row| row.get(3)).unwrap().flatten().collect();
                    let is_ours = |step: &str| step.starts_with("SEARCH") && !step.contains("theirs");
                    assert!(matches!(&plan[..], [step] if is_ours(step)), "{query}: {plan:?}");
                }
            }
        }
    }
}
