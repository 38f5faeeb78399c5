//! The public SQL views.
//!
//! `views.sql` says what each view holds. Where it needs a packed field or the label of an enum, it has a
//! placeholder in braces. The SQL for a packed field stands in `format/`, beside the Rust that packs it.

use crate::format::{SqlPart, calls, contents, instance, lines, variables};
use crate::{Refusal, Role, SymbolKind, TypeKind};

/// Joins a function `d` to its bodies `b`.
const BODY_OF_FUNCTION: &str = "+b.declaration = d.id AND b.part = 0 \
    AND likelihood(b.id BETWEEN d.first_instance AND d.first_instance + d.bodies - 1, 0.005)";

/// Joins a function `d` to its bodies and inlined copies `i`.
const INSTANCE_OF_FUNCTION: &str = "+i.declaration = d.id \
    AND likelihood(i.id BETWEEN d.first_instance AND d.first_instance + d.bodies + d.inlines - 1, 0.002)";

/// Joins an instance `i` to the part `b` of its body.
const BODY_OF_INSTANCE: &str = "b.id = +i.body \
    AND likelihood(i.address BETWEEN b.first_entry AND b.first_entry + b.span, 0.02)";

/// The columns that `locals` and `variables` share.
const VARIABLE_COLUMNS: &str = "name, kind, (SELECT spelling FROM _types WHERE id = u.type_id) AS type, type_id, \
    function, function_id, scope_id, position, address, \
    iif(address ISNULL, NULL, printf('0x%x', address)) AS address_hex, \
    (SELECT path FROM _files WHERE id = u.file) AS file, CAST(nullif(line, 0) AS INT) AS line, \
    (SELECT name FROM _objects WHERE id = u.object) AS module, \
    (SELECT coalesce(unqualified, spelling) FROM _types WHERE id = u.type_id) AS unqualified_type";

/// SQL that gives the label of the variant whose number is `$code`.
macro_rules! label {
    ($enum:ty, $code:expr) => {{
        let cases =
            <$enum>::ALL.iter().map(|value| format!("WHEN {} THEN '{}'", *value as u8, value.label()));
        format!("CASE {} {} END", $code, cases.collect::<Vec<_>>().join(" "))
    }};
}

/// The text of every placeholder. A text can hold placeholders that come later in the list.
fn parts() -> Vec<SqlPart> {
    let own = vec![
        ("{b is a body of d}", BODY_OF_FUNCTION.into()),
        ("{i is an instance of d}", INSTANCE_OF_FUNCTION.into()),
        ("{b holds i}", BODY_OF_INSTANCE.into()),
        ("{columns of variable u}", VARIABLE_COLUMNS.into()),
        ("{refusal of b}", format!("iif(b.refusal ISNULL, NULL, {})", label!(Refusal, "b.refusal"))),
        ("{refusal of i}", label!(Refusal, "{refusal code of i}")),
        ("{continuation}", (Role::Continuation as u8).to_string()),
        ("{typedef}", (TypeKind::Typedef as u8).to_string()),
        ("{symbol kind}", label!(SymbolKind, "s.kind")),
        ("{type kind}", label!(TypeKind, "t.kind")),
    ];
    [
        own,
        instance::sql_parts(),
        variables::sql_parts(),
        contents::sql_parts(),
        lines::sql_parts(),
        calls::sql_parts(),
    ]
    .concat()
}

/// The statements that create the views.
pub(crate) fn definitions() -> String {
    // Every client parses the stored text at each start, so comments and indents stay out of it.
    let lines = include_str!("views.sql").lines().map(str::trim).filter(|line| !line.starts_with("--"));
    let sql = lines.collect::<Vec<_>>().join("\n");
    parts().iter().fold(sql, |sql, (name, text)| sql.replace(name, text))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::tables::TABLES;

    #[test]
    fn every_view_runs_on_the_tables() {
        let connection = rusqlite::Connection::open_in_memory().unwrap();
        for table in TABLES {
            connection.execute_batch(&table.definition()).unwrap();
        }
        connection.execute_batch(&definitions()).unwrap();
        let mut list = connection.prepare("SELECT name FROM sqlite_schema WHERE type = 'view'").unwrap();
        let views: Vec<String> = list.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
        assert_eq!(views.len(), include_str!("views.sql").matches("\nCREATE VIEW").count());
        for view in views {
            assert_eq!(connection.execute_batch(&format!("SELECT * FROM {view}")), Ok(()), "{view}");
        }
    }
}
