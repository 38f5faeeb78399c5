//! The facts that only some source languages have.

coded_enum! {
    /// A language whose functions follow other rules than those of C.
    pub enum Language {
        /// Go, as its own compiler builds it. gccgo follows the rules of C.
        Go = 0 => "go",
    }
}

coded_enum! {
    /// The `&` or `&&` after the parameters of a C++ method.
    pub enum RefQualifier {
        /// `&`.
        Lvalue = 0 => "&",
        /// `&&`.
        Rvalue = 1 => "&&",
    }
}

/// A parameter or a result, in a language that can have several results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SignatureItem {
    /// The position of its variable.
    pub position: u32,
    /// Whether it is a result.
    pub is_result: bool,
}

coded_enum! {
    /// How a Go function takes its arguments and gives its results.
    pub enum GoConvention {
        /// In registers as far as they fit, with the goroutine in a register too. Go calls this ABIInternal.
        Registers = 0 => "registers",
        /// On the stack. Go calls this ABI0.
        Stack = 1 => "stack",
        /// It is written in assembly, and nothing describes its signature.
        Assembly = 2 => "assembly",
    }
}

/// How the body of a Go function is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GoCall {
    /// Where the arguments and the results are.
    pub convention: GoConvention,
    /// The bytes of the stack that the caller sets aside for the arguments and the results. This counts
    /// the parameters that the DWARF leaves out too.
    pub argument_bytes: u32,
    /// The bytes at the start that check for room on the stack, or 0. They run again after the stack has grown.
    pub stack_check: u8,
}
