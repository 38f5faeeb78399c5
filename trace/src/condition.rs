//! The part of a condition that the kernel's filter can test, so that unwanted hits take no room in the buffer.
//!
//! A filter compares fields with constants, and joins the results. The one made here passes every hit for
//! which the condition holds, and may pass more: the session tests the whole condition again. That also keeps
//! it right about faults. A field that faulted has stale bytes, but if the condition depends on it, the session
//! leaves the hit out whatever the kernel made of them.

use std::fmt::{self, Display};

use probedex_query::{Argument, Element, Format, Input, RecordedValue};
use probedex_schema::{BinaryOp, Expr, Numeric, UnaryOp};

/// The most fields that are added for a filter, and the most bytes of its text.
const MOST_FIELDS: usize = 8;
const LONGEST: usize = 1024;

/// The lowest bits of an input of the recipe, as an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Operand {
    input: usize,
    bits: u8,
    signed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Test<F> {
    Compare(F, BinaryOp, i128),
    /// Whether any of these bits is set, or with `false` whether none is.
    Bits(F, u64, bool),
    /// Whether a string is this text, or with `false` whether it is not.
    Text(F, String, bool),
    Both(Box<[Self; 2]>),
    Either(Box<[Self; 2]>),
}

fn field_of(value: &RecordedValue, input: usize) -> Option<usize> {
    match *value.recipe.inputs.get(input)? {
        Input::Field { field, .. } => Some(field),
        _ => None,
    }
}

/// The inputs of `value` that are strings in memory, each of which can be as long as a page.
pub fn long_inputs(value: &RecordedValue, fields: &[Argument]) -> impl Iterator<Item = usize> {
    (0..value.recipe.inputs.len()).filter(move |&input| {
        field_of(value, input).and_then(|field| fields.get(field)).is_some_and(Argument::may_be_long)
    })
}

/// Whether `condition` can hold for a hit at which one of its strings is too long for a record.
pub fn admits_long_text(condition: &RecordedValue, fields: &[Argument]) -> bool {
    let test = test_of(condition, fields);
    long_inputs(condition, fields).any(|input| !test.as_ref().is_some_and(|test| test.fixes_text(input)))
}

fn test_of(condition: &RecordedValue, fields: &[Argument]) -> Option<Test<Operand>> {
    let width_of = |input| match fields.get(field_of(condition, input)?)?.fetch_type {
        found if found.length.is_some() => None,
        found => match found.element {
            Element::Integer(_, bits) => Some(Width::Number(bits)),
            Element::String | Element::UserString => Some(Width::Text),
            _ => None,
        },
    };
    // The bits of a float, or the first word of a struct, can be zero or not whatever the value is.
    Translator { width_of: &width_of }.test(&condition.recipe.expr, true).filter(|_| condition.is_integer())
}

/// The filter for `condition`, if the kernel can test any of it. A filter compares a field as its own type, so
/// this may add fields with other types to `fields`.
pub fn kernel_filter(
    condition: &RecordedValue,
    fields: &mut Vec<Argument>,
    big_endian: bool,
) -> Option<String> {
    let test = test_of(condition, fields)?;
    let mut added: Vec<Argument> = Vec::new();
    let named = test.try_map(&mut |Operand { input, bits, signed }| {
        let original = &fields[field_of(condition, input)?];
        let Element::Integer(format, own_bits) = original.fetch_type.element else {
            return Some(original.name.to_string());
        };
        if own_bits == bits && (format == Format::Signed) == signed {
            return Some(original.name.to_string());
        }
        // A narrower read of memory gives the high bits on such a machine.
        if big_endian && own_bits != bits || added.len() == MOST_FIELDS {
            return None;
        }
        let element = Element::Integer(if signed { Format::Signed } else { Format::Unsigned }, bits);
        let name = format!("__if{}", added.len());
        added.push(original.retyped(&name, element.into()));
        Some(name)
    })?;
    let text = Some(named.to_string()).filter(|text| text.len() <= LONGEST)?;
    fields.append(&mut added);
    Some(text)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Width {
    Number(u8),
    Text,
}

struct Translator<'t> {
    /// `None` for an input that no filter can read.
    width_of: &'t dyn Fn(usize) -> Option<Width>,
}

impl Operand {
    fn range(self) -> std::ops::RangeInclusive<i128> {
        let count = 1i128 << self.bits;
        if self.signed { -count / 2..=count / 2 - 1 } else { 0..=count - 1 }
    }

    /// What results when it is wrapped to `bits`, and those are then read as `kind`.
    fn wrapped(self, bits: u8, kind: Numeric) -> Option<Self> {
        let (kept, signed) =
            (bits.min(kind.bits()), matches!(kind, Numeric::Signed(_)) && kind.bits() <= bits);
        if !kind.is_integer() {
            None
        } else if kept <= self.bits {
            matches!(kept, 8 | 16 | 32 | 64).then_some(Self { bits: kept, signed, ..self })
        } else {
            // A negative number that is widened and then loses its sign is no longer the field's value.
            (signed || !self.signed).then_some(self)
        }
    }
}

fn opposite(comparison: BinaryOp) -> Option<BinaryOp> {
    use BinaryOp::*;
    let pairs = [(Equal, NotEqual), (Less, GreaterOrEqual), (Greater, LessOrEqual)];
    pairs.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]).find(|pair| pair.0 == comparison).map(|pair| pair.1)
}

/// The comparison that gives the same with its operands swapped.
fn mirrored(comparison: BinaryOp) -> BinaryOp {
    use BinaryOp::*;
    match comparison {
        Less => Greater,
        Greater => Less,
        LessOrEqual => GreaterOrEqual,
        GreaterOrEqual => LessOrEqual,
        other => other,
    }
}

impl Translator<'_> {
    /// A test that passes at least whenever the truth of `expr` is `wanted`.
    fn test(&self, expr: &Expr, wanted: bool) -> Option<Test<Operand>> {
        let whole = Numeric::U64;
        match expr {
            Expr::Unary(UnaryOp::Not, kind, value) => self.truth(value, *kind, !wanted),
            Expr::Binary(operation @ (BinaryOp::LogicalAnd | BinaryOp::LogicalOr), kind, left, right) => {
                let needs_both = (*operation == BinaryOp::LogicalAnd) == wanted;
                match (self.truth(left, *kind, wanted), self.truth(right, *kind, wanted)) {
                    (Some(left), Some(right)) if needs_both => Some(Test::Both([left, right].into())),
                    (Some(left), Some(right)) => Some(Test::Either([left, right].into())),
                    (left, right) => left.or(right).filter(|_| needs_both),
                }
            }
            Expr::Binary(operation, kind, left, right) if opposite(*operation).is_some() => {
                let operation = if wanted { *operation } else { opposite(*operation)? };
                match (left.as_constant(), right.as_constant()) {
                    (_, Some(constant)) => self.comparison(left, operation, *kind, constant),
                    (Some(constant), _) => self.comparison(right, mirrored(operation), *kind, constant),
                    _ => None,
                }
            }
            Expr::Binary(BinaryOp::And, kind, left, right) if kind.bits() <= 64 => {
                let (value, mask) = right
                    .as_constant()
                    .map(|mask| (left, mask))
                    .or(left.as_constant().map(|mask| (right, mask)))?;
                let operand = self.operand(value, *kind).filter(|operand| !operand.signed)?;
                Some(Test::Bits(operand, mask & *operand.range().end() as u64, wanted))
            }
            Expr::IsText { address, text, .. } => {
                let Expr::Recorded(input) = **address else { return None };
                // The kernel's parser has no escapes.
                let is_plain = text.len() < 128
                    && text.iter().all(|byte| (b' '..=b'~').contains(byte) && !b"\"'\\".contains(byte));
                let is_usable = is_plain && !text.is_empty() && (self.width_of)(input)? == Width::Text;
                is_usable.then(|| {
                    Test::Text(
                        Operand { input, bits: 0, signed: false },
                        String::from_utf8_lossy(text).into(),
                        wanted,
                    )
                })
            }
            _ if expr.width() > 64 => None,
            _ => Some(Test::Compare(
                self.operand(expr, whole)?,
                if wanted { BinaryOp::NotEqual } else { BinaryOp::Equal },
                0,
            )),
        }
    }

    /// The same for `expr` read as `kind`.
    fn truth(&self, expr: &Expr, kind: Numeric, wanted: bool) -> Option<Test<Operand>> {
        self.test(&expr.clone().low_bits(kind.bits()), wanted).filter(|_| kind.is_integer())
    }

    fn comparison(
        &self,
        value: &Expr,
        operation: BinaryOp,
        kind: Numeric,
        constant: u64,
    ) -> Option<Test<Operand>> {
        let is_equality = !operation.depends_on_sign();
        let compare = |kind: Numeric| {
            let operand = self.operand(value, kind)?;
            let unused = 128 - u32::from(kind.bits());
            let at_top = u128::from(constant) << unused;
            let number = if let Numeric::Signed(_) = kind {
                at_top as i128 >> unused
            } else {
                (at_top >> unused) as i128
            };
            operand.range().contains(&number).then_some(Test::Compare(operand, operation, number))
        };
        if is_equality
            && constant == 0
            && let Some(test) = self.truth(value, kind, operation == BinaryOp::NotEqual)
        {
            return Some(test);
        }
        // Equality is the same with or without a sign, so it is always written without.
        compare(kind)
            .or_else(|| compare(Numeric::Signed(kind.bits())).filter(|_| is_equality && kind.is_integer()))
    }

    /// The operand that has the same value as `expr` read as `kind`.
    fn operand(&self, expr: &Expr, kind: Numeric) -> Option<Operand> {
        match *expr {
            Expr::Recorded(input) => match (self.width_of)(input)? {
                Width::Number(bits) => Operand { input, bits, signed: false }.wrapped(64, kind),
                Width::Text => None,
            },
            Expr::Convert { ref value, from, to } if to.is_integer() => {
                self.operand(value, from)?.wrapped(to.bits(), kind)
            }
            _ => None,
        }
    }
}

impl Test<Operand> {
    /// Whether it passes only if the string `input` is one of the short texts that it names.
    fn fixes_text(&self, input: usize) -> bool {
        match self {
            Self::Text(operand, _, is_equal) => *is_equal && operand.input == input,
            Self::Both(tests) => tests.iter().any(|test| test.fixes_text(input)),
            Self::Either(tests) => tests.iter().all(|test| test.fixes_text(input)),
            Self::Compare(..) | Self::Bits(..) => false,
        }
    }
}

impl<F> Test<F> {
    fn try_map<G>(self, map: &mut impl FnMut(F) -> Option<G>) -> Option<Test<G>> {
        let mut pair = |pair: Box<[Self; 2]>| {
            let [left, right] = *pair;
            Some(Box::new([left.try_map(map)?, right.try_map(map)?]))
        };
        Some(match self {
            Self::Both(tests) => Test::Both(pair(tests)?),
            Self::Either(tests) => Test::Either(pair(tests)?),
            Self::Compare(field, operation, number) => Test::Compare(map(field)?, operation, number),
            Self::Bits(field, mask, wanted) => Test::Bits(map(field)?, mask, wanted),
            Self::Text(field, text, wanted) => Test::Text(map(field)?, text, wanted),
        })
    }
}

impl Display for Test<String> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Compare(field, operation, number) => write!(f, "{field} {} {number}", operation.symbol()),
            Self::Bits(field, mask, wanted) => {
                write!(f, "{}({field} & {mask})", if *wanted { "" } else { "!" })
            }
            Self::Text(field, text, wanted) => {
                write!(f, "{field} {} \"{text}\"", if *wanted { "==" } else { "!=" })
            }
            Self::Both(tests) => write!(f, "({} && {})", tests[0], tests[1]),
            Self::Either(tests) => write!(f, "({} || {})", tests[0], tests[1]),
        }
    }
}

#[cfg(test)]
mod tests {
    use probedex_schema::{Machine, NoValue};
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    const WIDTHS: [u8; 3] = [64, 32, 8];

    fn translate(expr: &Expr) -> Option<Test<Operand>> {
        Translator { width_of: &|input| Some(Width::Number(WIDTHS[input])) }.test(expr, true)
    }

    struct Fields([u64; 3]);

    impl Machine for Fields {
        fn recorded(&self, input: usize) -> Result<u64, NoValue> {
            Ok(self.0[input] << (64 - WIDTHS[input]) >> (64 - WIDTHS[input]))
        }
    }

    impl Fields {
        /// As kernel/trace/trace_events_filter.c runs a filter.
        fn pass(&self, test: &Test<Operand>) -> bool {
            let value = |&Operand { input, bits, signed }| {
                let at_top = self.0[input] << (64 - bits);
                if signed {
                    i128::from(at_top as i64 >> (64 - bits))
                } else {
                    i128::from(at_top >> (64 - bits))
                }
            };
            match test {
                Test::Compare(field, operation, number) => match operation.symbol() {
                    "==" => value(field) == *number,
                    "!=" => value(field) != *number,
                    "<" => value(field) < *number,
                    "<=" => value(field) <= *number,
                    ">" => value(field) > *number,
                    _ => value(field) >= *number,
                },
                Test::Bits(field, mask, wanted) => (value(field) & i128::from(*mask) != 0) == *wanted,
                Test::Both(tests) => tests.iter().all(|test| self.pass(test)),
                Test::Either(tests) => tests.iter().any(|test| self.pass(test)),
                Test::Text(..) => unreachable!("no string is drawn"),
            }
        }
    }

    fn number() -> impl Strategy<Value = u64> {
        select(vec![0, 1, 2, 0x7f, 0x80, 0xff, 0x100, 0x8000_0000, 0xffff_fffe, 1 << 32, 1 << 63, !1, !0])
    }

    fn condition() -> impl Strategy<Value = Expr> {
        use BinaryOp::*;
        let kind = || {
            (select(vec![8, 16, 32, 64]), any::<bool>())
                .prop_map(|(bits, signed)| Numeric::integer(bits, signed))
        };
        let value = (0..3usize).prop_map(Expr::Recorded).prop_recursive(2, 4, 1, move |inner| {
            (inner, kind(), kind()).prop_map(|(value, from, to)| value.convert(from, to))
        });
        let operation = select(vec![Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual, And, Add]);
        let leaf = (operation, kind(), value, number(), any::<bool>()).prop_map(
            |(operation, kind, value, number, is_first)| {
                let number = Expr::Constant(number);
                if is_first {
                    Expr::binary(operation, kind, number, value)
                } else {
                    Expr::binary(operation, kind, value, number)
                }
            },
        );
        leaf.prop_recursive(3, 8, 2, move |inner| {
            prop_oneof![
                (kind(), inner.clone()).prop_map(|(kind, value)| Expr::unary(UnaryOp::Not, kind, value)),
                (kind(), inner.clone()).prop_map(|(kind, value)| Expr::binary(
                    NotEqual,
                    kind,
                    value,
                    Expr::Constant(0)
                )),
                (select(vec![LogicalAnd, LogicalOr]), kind(), inner.clone(), inner)
                    .prop_map(|(operation, kind, left, right)| Expr::binary(operation, kind, left, right)),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 5000, ..ProptestConfig::default() })]

        #[test]
        fn the_filter_passes_every_hit_that_meets_the_condition(expr in condition(), fields in [number(), number(), number()]) {
            let fields = Fields(fields);
            if let Some(test) = translate(&expr) && expr.evaluate(&fields) != Ok(0) {
                prop_assert!(fields.pass(&test), "{test:?}");
            }
        }
    }

    #[test]
    fn only_a_string_that_has_to_equal_a_text_is_known_to_be_short() {
        let text =
            |input, is_equal| Test::Text(Operand { input, bits: 0, signed: false }, "a".into(), is_equal);
        let cases = [
            (text(0, true), true),
            (text(0, false), false),
            (Test::Both([text(1, true), text(0, true)].into()), true),
            (Test::Either([text(1, true), text(0, true)].into()), false),
            (Test::Either([text(0, true), text(0, true)].into()), true),
        ];
        for (test, expected) in cases {
            assert_eq!(test.fixes_text(0), expected, "{test:?}");
        }
    }

    #[test]
    fn common_conditions_reach_the_kernel() {
        use BinaryOp::*;
        let int = || Expr::Recorded(0).low_bits(32);
        let with = |operation, kind, value, number: i64| {
            Expr::binary(operation, kind, value, Expr::Constant(number as u64))
        };
        let negative = with(Less, Numeric::Signed(32), int(), 0);
        let computed = with(Equal, Numeric::U64, with(Remainder, Numeric::U64, Expr::Recorded(0), 3), 1);
        let join = |operation| Expr::binary(operation, Numeric::U64, computed.clone(), negative.clone());
        let cases = [
            (negative.clone(), Some("s32 < 0")),
            (
                with(Equal, Numeric::U64, int().convert(Numeric::Signed(32), Numeric::S64), -2),
                Some("s32 == -2"),
            ),
            (
                Expr::unary(UnaryOp::Not, Numeric::U64, with(And, Numeric::U64, Expr::Recorded(1), 6)),
                Some("!(u32 & 6)"),
            ),
            (join(LogicalAnd), Some("s32 < 0")),
            (join(LogicalOr), None),
        ];
        for (expr, expected) in cases {
            let mut name = |operand: Operand| {
                Some(format!("{}{}", if operand.signed { 's' } else { 'u' }, operand.bits))
            };
            let text = translate(&expr).and_then(|test| test.try_map(&mut name)).map(|test| test.to_string());
            assert_eq!(text.as_deref(), expected);
        }
    }
}
