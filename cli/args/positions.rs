//! Where each value stood on the command line.
//!
//! The order of flags matters, as in `-x app -D main -m veth -D veth_xmit`, and clap's derived structs do
//! not keep it.

use clap::ArgMatches;
use clap::parser::ValueSource;

/// A value, with a number that grows from left to right along the command line.
pub struct Positioned<T> {
    pub position: usize,
    pub value: T,
}

/// The order of one subcommand's values.
pub struct Positions(pub ArgMatches);

impl Positions {
    /// Pairs `values`, which clap put in the field called `field`, with their positions.
    pub fn attach<T>(&self, field: &str, values: Vec<T>) -> Vec<Positioned<T>> {
        let positions = self.0.indices_of(field).into_iter().flatten();
        positions.zip(values).map(|(position, value)| Positioned { position, value }).collect()
    }

    /// Whether the value of `field` stood on the command line at all, and is not its default.
    pub fn has(&self, field: &str) -> bool {
        self.0.value_source(field) == Some(ValueSource::CommandLine)
    }
}

/// The positions alone.
pub fn positions_of<T>(values: &[Positioned<T>]) -> Vec<usize> {
    values.iter().map(|value| value.position).collect()
}
