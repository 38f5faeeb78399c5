//! A typed value as JSON.

use probedex_query::Datum;
use serde::{Serialize, Serializer};

/// Integers are numbers, pointers are hex strings, enumerators and functions are names, and a value that could
/// not be read is `null`. A Rust enum is written as serde writes it.
pub struct DatumJson<'a>(pub &'a Datum);

impl Serialize for DatumJson<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Datum::Integer(number) | Datum::Failure(number, _) => out.serialize_i128(*number),
            Datum::Huge(number) => out.serialize_u128(*number),
            Datum::Hex(number) => out.serialize_u64(*number),
            Datum::Bool(truth) => out.serialize_bool(*truth),
            Datum::Byte(byte) => out.serialize_char((*byte).into()),
            Datum::Character(character) => out.serialize_char(*character),
            Datum::Enumerator(_, name) | Datum::Function(_, name) => out.serialize_str(name),
            // JSON has no number for an infinity or a NaN, so those fall through to their text.
            Datum::Float(bits) if f32::from_bits(*bits).is_finite() => {
                out.serialize_f32(f32::from_bits(*bits))
            }
            Datum::Double(bits) if f64::from_bits(*bits).is_finite() => {
                out.serialize_f64(f64::from_bits(*bits))
            }
            Datum::Pointer(address) | Datum::ErrorPointer(address, _) => {
                out.collect_str(&format_args!("{address:#x}"))
            }
            Datum::Text(bytes) => out.serialize_str(&String::from_utf8_lossy(bytes)),
            Datum::Variant(name, None) => out.serialize_str(name),
            Datum::Variant(name, Some(fields)) => match &**fields {
                Datum::Tuple(only) if only.len() == 1 => out.collect_map([(&**name, DatumJson(&only[0]))]),
                all => out.collect_map([(&**name, DatumJson(all))]),
            },
            Datum::List(elements) | Datum::Tuple(elements) => out.collect_seq(elements.iter().map(DatumJson)),
            Datum::Record(members) => {
                out.collect_map(members.iter().map(|(name, member)| (&**name, DatumJson(member))))
            }
            missing if missing.is_missing() => out.serialize_none(),
            other => out.collect_str(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_value_has_its_json_form() {
        let list = Datum::List(vec![
            Datum::Failure(-2, "ENOENT"),
            Datum::Pointer(0),
            Datum::Enumerator(7, "TCP_CLOSE".into()),
            Datum::Record(vec![("on".into(), Datum::Bool(true))]),
            Datum::Double(f64::INFINITY.to_bits()),
            Datum::Faulted,
        ]);
        let json = serde_json::to_string(&DatumJson(&list)).unwrap();
        assert_eq!(json, r#"[-2,"0x0","TCP_CLOSE",{"on":true},"inf",null]"#);
    }
}
