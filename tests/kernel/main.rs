//! Real kernels, under QEMU, judge the definitions that probedex prints.

#[path = "../support/objdump.rs"]
mod objdump;
#[path = "../support/mod.rs"]
mod support;

mod corpus;
mod expectations;
mod sample;

mod acceptance;
mod bpftrace;
mod btf;
mod calls;
mod checks;
mod cxx;
mod decoding;
mod dwarf;
mod expressions;
mod faults;
mod firing;
mod go;
mod locations;
mod mixtures;
mod modules;
mod paths;
mod places;
mod program_data;
mod programs;
mod ranges;
mod real_programs;
mod released;
mod returns;
mod rust;
mod traces;
