//! The values and the sites that a bpftrace program cannot have. That back end checks them.

/// Why bpftrace cannot record a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum BpftraceLimit {
    #[error("it takes floating point, more than 64 bits or too many steps, which bpftrace cannot compute")]
    Arithmetic,
    #[error("bpftrace has nothing like that type; for a file's name, write the path to it and :string")]
    Type,
    #[error(
        "a bpftrace program has no :ipv4 or :ipv6; record the number, and give it to ntop() in the action"
    )]
    IpAddress,
    #[error("the values before it have used up the {limit} bytes of a BPF program's stack")]
    Stack { limit: usize },
}

/// Why bpftrace cannot put a probe where the kernel would take one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum Unattachable {
    #[error("bpftrace probes only the functions that ftrace lists, and so no .cold part or notrace function")]
    Unlisted,
    #[error(
        "bpftrace finds a function by its name alone, and the kernel or a module may have another of that name"
    )]
    SharedName,
    #[error("bpftrace refuses a return probe on a spin lock, which could hang the machine")]
    SpinLock,
    #[error("the marker has a semaphore, which only bpftrace's own usdt probe sets")]
    Semaphore,
}
