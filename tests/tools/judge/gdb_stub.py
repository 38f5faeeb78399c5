"""A machine for gdb_values.py to connect to, over gdb's remote protocol on stdin and stdout.

It runs nothing. It keeps the registers that gdb writes, and each byte of its memory is a hash of
the address. The argument is how many registers of 8 bytes it has.
"""

import sys
from collections.abc import Iterator


def byte_at(address: int) -> int:
    """tests/kernel/locations.rs has the same. On arm64, gdb drops the top byte of an address."""
    return ((address & 0xFFFF_FFFF) * 2654435761 >> 13) & 0xFF


def packets() -> Iterator[str]:
    """The text between each "$" and the "#" before its checksum."""
    text = b""
    while byte := sys.stdin.buffer.read(1):
        if byte == b"#":
            yield text.decode("latin-1")
        text = b"" if byte == b"$" else text + byte


def main() -> None:
    registers = "00" * 8 * int(sys.argv[1])
    for packet in packets():
        reply = {"?": "S05", "g": registers, "G": "OK", "H": "OK", "D": "OK"}.get(packet[0], "")
        if packet[0] == "G":
            registers = packet[1:]
        elif packet[0] == "m":
            start, size = (int(number, 16) for number in packet[1:].split(","))
            reply = bytes(byte_at(start + offset) for offset in range(size)).hex()
        print(f"+${reply}#{sum(reply.encode()) % 256:02x}", end="", flush=True)


main()
