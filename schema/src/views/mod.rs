//! The public SQL views.

use crate::format::contents::{DETAILS_END, RANGES_END};
use crate::format::packed::Packed;
use crate::model::instance::{ROLE_SHIFT, VIEW_SHIFT};
use crate::{Refusal, Role, SymbolKind, TypeKind};

const PART_OF_INSTANCE: &str = "p.body = i.body \
    AND likelihood(i.address >= p.first_entry, 0.005) AND likelihood(i.address <= p.first_entry + p.span, 0.005)";

const VARIABLE_COLUMNS: &str = "name, kind, (SELECT spelling FROM _types WHERE id = u.type_id) AS type, type_id, \
    function, function_id, scope_id, position, address, \
    iif(address ISNULL, NULL, printf('0x%x', address)) AS address_hex, \
    (SELECT path FROM _files WHERE id = u.file) AS file, nullif(line, 0) AS line, \
    (SELECT name FROM _objects WHERE id = u.object) AS module";

/// The statements that create the views, with the parts that Rust defines filled in.
pub(crate) fn definitions() -> String {
    macro_rules! labels {
        ($enum:ty, $column:expr) => {{
            let cases =
                <$enum>::ALL.iter().map(|value| format!("WHEN {} THEN '{}'", *value as u8, value.label()));
            format!("CASE {} {} END", $column, cases.collect::<Vec<_>>().join(" "))
        }};
    }
    let [ranges_end, details_end] =
        [RANGES_END, DETAILS_END].map(|mark| format!("instr(i.contents,x'{mark:X}')"));
    let parts = [
        ("{p holds i}", PART_OF_INSTANCE.into()),
        ("{columns of variable u}", VARIABLE_COLUMNS.into()),
        ("{refusal of b}", format!("iif(b.refusal ISNULL, NULL, {})", labels!(Refusal, "b.refusal"))),
        ("{refusal of i}", labels!(Refusal, format!("i.entry % {} - 1", 1 << ROLE_SHIFT))),
        ("{role of i}", format!("(i.entry % {} >> {ROLE_SHIFT})", 1 << VIEW_SHIFT)),
        ("{view of i}", format!("i.entry >> {VIEW_SHIFT}")),
        ("{continuation}", (Role::Continuation as u8).to_string()),
        ("{symbol kind}", labels!(SymbolKind, "s.kind")),
        ("{type kind}", labels!(TypeKind, "t.kind")),
        ("{ranges}", Packed::sql_object(&format!("substr(i.contents,1,{ranges_end}-1)"))),
        ("{locations}", Packed::sql_object(&format!("substr(i.contents,{details_end}+1)"))),
        ("{variables}", Packed::sql_array("d.variables")),
        ("{line rows}", Packed::sql_array("b.rows")),
    ];
    // Every client parses the stored text at each start, so comments and indents stay out of it.
    let lines = include_str!("views.sql").lines().map(str::trim).filter(|line| !line.starts_with("--"));
    let sql = lines.collect::<Vec<_>>().join("\n");
    parts.iter().fold(sql, |sql, (name, text)| sql.replace(name, text))
}
