//! Expressions are given as bytes, with what each has to come to.

use probedex_schema::{Address, Arch};

use super::Location::{Memory, Pieces};
use super::*;
use crate::input::handmade::bytes;
use crate::sources::dwarf::handmade::{Program, Value::Byte};

const RDI: u16 = 5;
const RBP: u16 = 6;
const RSP: u16 = 7;
const UNDECODED: Location = Location::Opaque(Opaque::Undecoded);
const COMPUTED: Location = Location::Opaque(Opaque::Computed);
const OPTIMIZED_OUT: Location = Location::Opaque(Opaque::OptimizedOut);
const UNKNOWN_FRAME: Location = Location::Opaque(Opaque::UnknownFrame);

fn at(number: u16, offset: i64) -> Chain {
    Chain::new(Base::Register(Register(number)), offset)
}

fn value(value: i64) -> Location {
    Location::Value(Chain::new(Base::Zero, value))
}

/// The unit has a 32-bit integer type at offset 0x15.
fn decoded(frame: &Frame, hex: &str) -> Location {
    let int = [(gimli::DW_AT_byte_size, Byte(4)), (gimli::DW_AT_encoding, Byte(gimli::DW_ATE_signed.0))];
    let program = Program::new(&[(1, gimli::DW_TAG_base_type, &int)], &[]);
    let found = program.with_unit(|unit, _| {
        decode(Expression(Slice::new(&bytes(hex), unit.endian)), unit, &program.space, frame)
    });
    found.location
}

#[track_caller]
fn check(frame: &Frame, cases: &[(&str, &str, Location)]) {
    for (text, hex, expected) in cases {
        assert_eq!(decoded(frame, hex), *expected, "{text}");
    }
}

#[test]
fn arithmetic_and_branches_are_kept() {
    let cases = [
        ("breg5 0; lit7; and; stack_value", "75 00 37 1a 9f", "%di & 7"),
        ("breg5 0; breg4 0; plus", "75 00 74 00 22", "[%di + %si]"),
        ("lit3; breg5 0; minus; stack_value", "33 75 00 1c 9f", "3 - %di"),
        ("breg5 0; lit2; div; lit3; mod; stack_value", "75 00 32 1b 33 1d 9f", "s64(%di / 2) % 3"),
        ("breg5 0; lit1; shra; lit2; shr; stack_value", "75 00 31 26 32 25 9f", "s64(%di >> 1) >> 2"),
        ("breg5 0; convert to int; convert to generic", "75 00 a8 15 a8 00 9f", "(s64)(s32)%di"),
        (
            "regval_type 5 int; const_type int 3; div",
            "a5 05 15 a4 15 04 03000000 1b 9f",
            "{32 bits: s32((u32)%di / 3)}",
        ),
        ("entry_value(breg5 0; deref_size 4); stack_value", "a3 04 75 00 94 04 9f", "entry([%di]:u32)"),
        ("reg0; bit_piece 8 at bit 8", "50 9d 08 08", "{8 bits: %ax >> 8}"),
        (
            "GCC's minimum: breg5 0; dup; breg4 0; swap; over; lt; bra 1; swap; drop; stack_value",
            "75 00 12 74 00 16 14 2d 28 0100 16 13 9f",
            "s64(%di < %si) ? %di : %si",
        ),
        (
            "a counted loop: breg5 0; lit2; L: swap; dup; mul; swap; lit1; minus; dup; bra L; drop",
            "75 00 32 16 12 1e 16 31 1c 12 28 f6ff 13 9f",
            "(%di * %di) * (%di * %di)",
        ),
    ];
    for (text, hex, expected) in cases {
        assert_eq!(decoded(&Frame::default(), hex).text(Arch::X86_64), expected, "{text}");
    }
}

#[test]
fn operations_build_a_chain() {
    let at_entry = Chain::new(Base::EntryRegister(Register(RDI)), 0);
    check(
        &Frame::default(),
        &[
            ("reg5", "55", Location::Value(at(RDI, 0))),
            ("breg5 -8", "75 78", Memory(at(RDI, -8))),
            ("breg5 8; stack_value", "75 08 9f", Location::Value(at(RDI, 8))),
            ("breg5 8; deref; plus_uconst 16", "75 08 06 23 10", Memory(at(RDI, 8).load(8).plus(16))),
            ("breg5 0; deref_size 2; stack_value", "75 00 94 02 9f", Location::Value(at(RDI, 0).load(2))),
            ("breg5 0; lit3; minus", "75 00 33 1c", Memory(at(RDI, -3))),
            ("lit3; breg5 0; plus", "33 75 00 22", Memory(at(RDI, 3))),
            ("addr 0x1010", "03 1010000000000000", Memory(Chain::address(Address(0x1010)))),
            ("entry_value(reg5); stack_value", "a3 01 55 9f", Location::Value(at_entry)),
        ],
    );
}

#[test]
fn constants_are_folded() {
    check(
        &Frame::default(),
        &[
            ("lit1; const1u 40; shl; stack_value", "31 08 28 24 9f", value(1 << 40)),
            ("lit0; not; stack_value", "30 20 9f", value(-1)),
            ("lit2; lit7; swap; minus; stack_value", "32 37 16 1c 9f", value(5)),
            ("lit1; lit2; lit3; rot; stack_value", "31 32 33 17 9f", value(2)),
            ("implicit_value 0x1234", "9e 02 3412", value(0x1234)),
        ],
    );
}

#[test]
fn what_is_no_tree_has_a_reason() {
    check(
        &Frame::default(),
        &[
            ("nothing", "", OPTIMIZED_OUT),
            ("breg5 0; L: lit1; shr; dup; bra L", "75 00 31 25 12 28 faff 9f", COMPUTED),
            ("L: skip L", "2f fdff", COMPUTED),
            ("breg5 0; then dup; mul, 40 times", &format!("75 00 {} 9f", "12 1e ".repeat(40)), COMPUTED),
            ("skip past the end", "2f 0900", UNDECODED),
            ("addr 0, of a discarded variable", "03 0000000000000000", OPTIMIZED_OUT),
            ("reg5; GNU_uninit", "55 f0", OPTIMIZED_OUT),
            ("const1u 8; form_tls_address", "08 08 9b", Location::Opaque(Opaque::ThreadLocal)),
            ("implicit_pointer", "a0 15000000 00", Location::Opaque(Opaque::ImplicitPointer)),
            ("reg5; deref", "55 06", UNDECODED),
            ("deref of an empty stack", "06", UNDECODED),
            ("an unassigned opcode", "55 01", UNDECODED),
            ("fbreg 0 with no frame base", "91 00", UNKNOWN_FRAME),
        ],
    );
}

#[test]
fn pieces_and_conversions_keep_their_widths() {
    let piece = |bits, location| Piece { bits, location };
    let rdi = || Location::Value(at(RDI, 0));
    check(
        &Frame::default(),
        &[
            (
                "piece 4; reg5; piece 8",
                "93 04 55 93 08",
                Pieces(vec![piece(32, OPTIMIZED_OUT), piece(64, rdi())]),
            ),
            ("breg5 0; convert to int; stack_value", "75 00 a8 15 9f", Pieces(vec![piece(32, rdi())])),
            ("the same, as a piece of 8 bytes", "75 00 a8 15 9f 93 08", Pieces(vec![piece(64, COMPUTED)])),
        ],
    );
}

#[test]
fn slots_follow_the_frame() {
    let (base, cfa) = (Some(at(RSP, 32)), Some(at(RSP, 48)));
    let frame =
        Frame { base, cfa, base_register: Some(Register(RBP)), stack_has_moved: true, ..Frame::default() };
    check(
        &frame,
        &[
            ("fbreg -8", "91 78", Memory(at(RSP, 24))),
            ("call_frame_cfa", "9c", Memory(at(RSP, 48))),
            ("breg6 -8, from the base register", "76 78", Memory(at(RSP, 24))),
            ("breg7 0, where the stack has moved", "77 00", UNKNOWN_FRAME),
        ],
    );
}
