//! The places where an x86 kernel's optimization of a kprobe would crash it.
//!
//! The kernel replaces a kprobe's trap with a five-byte jump, which can cover the next instructions too.
//! It first makes sure that no jump leads to one of those, but `can_optimize` decodes only the probe's
//! own symbol, as it is at that moment. It misses a jump back from `f.cold`, and a jump label that is
//! still a `nop`:
//!
//! ```text
//! f+20:  mov %rax,%rbx      three bytes, so a probe here overwrites f+20 to f+24
//! f+23:  test %rbx,%rbx     f.cold ends with `jmp f+23`, and lands inside the probe's jump
//! ```
//!
//! This follows from the jumps alone, so it serves both the indexer and a reader of format 1.

use crate::{Address, AddressRange, Ban, Code, Flow, Refusal};

const JUMP_SIZE: u64 = 5;

/// The bans for `code`, to which other stretches jump at `entries`.
pub fn optimized_probe_bans(code: &Code, entries: &[Address]) -> Vec<Ban> {
    let patched = |ban: &Ban| matches!(ban.refusal, Refusal::JumpLabel | Refusal::Alternative);
    let patches: Vec<Ban> = code.bans().filter(patched).collect();
    if entries.is_empty() && !patches.iter().any(|ban| ban.refusal == Refusal::JumpLabel) {
        return Vec::new();
    }
    let jumps: Vec<Flow> = code.flows().filter(|flow| flow.kind.target().is_some()).collect();
    let (mut seen, mut unseen) = (Vec::new(), entries.to_vec());
    for jump in &jumps {
        let start = code.instruction_before(jump.end).unwrap_or(jump.end);
        let is_at = |ban: &&Ban| ban.range.start < jump.end && start < ban.range.end;
        match patches.iter().find(is_at).map(|ban| ban.refusal) {
            None => seen.extend(jump.kind.target()),
            Some(Refusal::JumpLabel) => unseen.extend(jump.kind.target()),
            // The kernel sees an alternative's jump exactly if it is there to be taken.
            Some(_) => {}
        }
    }
    seen.sort_unstable();
    unseen.sort_unstable();
    unseen.dedup();
    unseen.retain(|entry| code.range().contains(*entry) && seen.binary_search(entry).is_err());
    let ban = |entry: Address| {
        // The kernel does not optimize a probe whose five bytes would cover a jump.
        let last_jump = jumps[..jumps.partition_point(|jump| jump.end <= entry)].last();
        let earliest = last_jump.map_or(code.address, |jump| jump.end);
        let mut places = (1..JUMP_SIZE).rev().map(|distance| entry.plus(distance.wrapping_neg()));
        let start = places.find(|&place| place >= earliest && code.starts_instruction(place))?;
        Some(Ban { range: AddressRange { start, end: entry }, refusal: Refusal::BeforeJumpTarget })
    };
    unseen.into_iter().filter_map(ban).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Arch, FlowKind};

    /// The banned ranges of a function whose instructions start at 0, 5, 7, 9, 11 and 16.
    fn banned(jumps: &[(u64, u64)], label: Option<u64>, entries: &[u64]) -> Vec<(u64, u64)> {
        let mut code = Code::new(AddressRange::sized(Address(0), 18), Arch::X86_64);
        [0, 5, 7, 9, 11, 16].into_iter().for_each(|offset| code.mark_instruction(offset));
        let flow = |&(end, target)| Flow { end: Address(end), kind: FlowKind::Branch(Address(target)) };
        code.set_flows(&jumps.iter().map(flow).collect::<Vec<_>>());
        let ban = |at| Ban { range: AddressRange::sized(Address(at), 1), refusal: Refusal::JumpLabel };
        code.set_bans(label.map(ban).as_slice());
        let entries: Vec<Address> = entries.iter().copied().map(Address).collect();
        optimized_probe_bans(&code, &entries).iter().map(|ban| (ban.range.start.0, ban.range.end.0)).collect()
    }

    #[test]
    fn the_four_bytes_before_an_unseen_target_are_banned() {
        assert_eq!(banned(&[], None, &[11]), [(7, 11)]);
        assert_eq!(banned(&[(5, 11)], Some(0), &[]), [(7, 11)]);
        assert_eq!(banned(&[], None, &[5, 16]), []);
    }

    #[test]
    fn nothing_is_banned_where_the_kernel_does_not_optimize() {
        assert_eq!(banned(&[(5, 11)], None, &[11]), []);
        assert_eq!(banned(&[(9, 0)], None, &[11]), [(9, 11)]);
        assert_eq!(banned(&[(11, 0)], None, &[11]), []);
    }
}
