"""A second opinion on a vmlinux's DWARF. It shares no code with the indexer.

llvm-dwarfdump, readelf and gdb do the decoding. A fetch is judged by running it and the
parameter's DWARF expression on the same made-up machine states, so any spelling that gives
the right value passes, and no reasoning is shared with the code that chose it.
"""
