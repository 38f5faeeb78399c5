"""Made-up machine states on which a fetch and a DWARF expression must agree."""

from dataclasses import dataclass
from hashlib import blake2b

WORD = (1 << 64) - 1


def truncate(value: int, size: int) -> int:
    return value & ((1 << 8 * size) - 1)


def signed(value: int, size: int = 8) -> int:
    sign = 1 << 8 * size - 1
    return (truncate(value, size) ^ sign) - sign


@dataclass(frozen=True)
class Machine:
    """Every register and byte of memory holds noise, with some bits forced off or on."""

    seed: int
    keep: int = 0xFF
    force: int = 0

    def _noise(self, *key: object) -> bytes:
        digest = blake2b(repr((self.seed, key)).encode(), digest_size=8).digest()
        return bytes(byte & self.keep | self.force for byte in digest)

    def register(self, number: int) -> int:
        return int.from_bytes(self._noise("register", number), "little")

    def register_at_entry(self, number: int) -> int:
        return int.from_bytes(self._noise("entry", number), "little")

    def load(self, address: int, size: int) -> int:
        word, skip = divmod(address & WORD, 8)
        data = b"".join(self._noise("memory", word + i) for i in range((skip + size + 7) // 8))
        return int.from_bytes(data[skip : skip + size], "little")

    def relocate(self, address: int) -> int:
        """KASLR: a link-time address used as a plain number is wrong."""
        return (address + (self.seed << 21)) & WORD


# Noise tells places apart. All zeros and all ones expose comparisons, masks and signs.
MACHINES = [Machine(1), Machine(2), Machine(3, keep=0), Machine(4, force=0xFF)]
