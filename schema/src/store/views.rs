//! The public SQL views.

use crate::packed::Packed;
use crate::{Refusal, Role, SymbolKind, TypeKind};

/// The statements that create the views, with the parts that Rust defines filled in.
pub(crate) fn definitions() -> String {
    macro_rules! labels {
        ($enum:ty, $column:literal) => {{
            let cases =
                <$enum>::ALL.iter().map(|value| format!("WHEN {} THEN '{}'", *value as u8, value.label()));
            format!("CASE {} {} END", $column, cases.collect::<Vec<_>>().join(" "))
        }};
    }
    let parts = [
        ("{refusal of b}", format!("iif(b.refusal ISNULL, NULL, {})", labels!(Refusal, "b.refusal"))),
        ("{refusal of i}", format!("iif(i.refusal ISNULL, NULL, {})", labels!(Refusal, "i.refusal"))),
        ("{continuation}", (Role::Continuation as u8).to_string()),
        ("{symbol kind}", labels!(SymbolKind, "s.kind")),
        ("{type kind}", labels!(TypeKind, "t.kind")),
        ("{ranges}", Packed::sql_object("i.ranges")),
        ("{locations}", Packed::sql_object("i.locations")),
        ("{line rows}", Packed::sql_array("b.rows")),
    ];
    // Every client parses the stored text at each start, so comments and indents stay out of it.
    let lines = include_str!("views.sql").lines().map(str::trim).filter(|line| !line.starts_with("--"));
    let sql = lines.collect::<Vec<_>>().join("\n");
    parts.iter().fold(sql, |sql, (name, text)| sql.replace(name, text))
}
