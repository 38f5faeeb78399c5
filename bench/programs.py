"""C programs that are large in one dimension. Each function gives the lines of one, for a size."""

from collections.abc import Iterator

Lines = Iterator[str]

PREAMBLE = """\
#define INLINE static inline __attribute__((always_inline))
#define CALLED __attribute__((noipa))
volatile int sink;
int main(void) { return 0; }
"""


def functions(size: int) -> Lines:
    yield "struct item { int id; struct item *next; };"
    for n in range(size):
        yield f"int step{n}(struct item *item, int a) {{"
        yield f"  sink = a + {n};"
        yield "  return item->id;"
        yield "}"


def locals_(size: int) -> Lines:
    yield "int big(int a) {"
    yield from (f"  volatile int v{n} = a;" for n in range(size))
    yield "  sink = a;"
    yield "  return 0;"
    yield "}"


def blocks(size: int) -> Lines:
    """As a macro with a temporary leaves them: many variables of one name."""
    yield "int big(int a) {"
    for n in range(size):
        yield f"  {{ int t = sink + {n};"
        yield "    sink = t; }"
    yield "  return a;"
    yield "}"


def assignments(size: int) -> Lines:
    """One variable with a long list of locations."""
    yield "int big(int a) {"
    yield "  int r = 0;"
    for n in range(size):
        yield f"  r = {n};"
        yield "  sink = a;"
    yield "  return r;"
    yield "}"


def branches(size: int) -> Lines:
    yield "int big(int a) {"
    yield "  int r = 0;"
    for n in range(size):
        yield f"  if (sink == {n}) {{"
        yield "    sink = a;"
        yield "  }"
    yield "  return r;"
    yield "}"


def exits(size: int) -> Lines:
    yield "int big(int a) {"
    for n in range(size):
        yield f"  if (sink == {n})"
        yield f"    return a + {n};"
    yield "  return 0;"
    yield "}"


def loops(size: int) -> Lines:
    yield "int big(int a) {"
    for n in range(size):
        yield f"  while (sink < {n})"
        yield "    sink = a;"
    yield "  return 0;"
    yield "}"


def cases(size: int) -> Lines:
    yield "int big(int a) {"
    yield "  switch (a) {"
    for n in range(size):
        yield f"  case {n}:"
        yield f"    sink = sink + {n};"
        yield "    break;"
    yield "  }"
    yield "  return a;"
    yield "}"


def one_line(size: int) -> Lines:
    """As a macro expands: all the statements on one line."""
    yield "int big(int a) {"
    yield " ".join(f"if (sink == {n}) sink = a;" for n in range(size))
    yield "  return 0;"
    yield "}"


def copies(size: int) -> Lines:
    yield "INLINE void small(int a) {"
    yield "  if (sink)"
    yield "    sink = a;"
    yield "  sink = 2;"
    yield "}"
    yield "void big(int a) {"
    yield from ("  small(a);" for _ in range(size))
    yield "}"


def depth(size: int) -> Lines:
    yield "INLINE void level0(int a) { sink = a; }"
    for n in range(1, size):
        yield f"INLINE void level{n}(int a) {{"
        yield f"  sink = a; level{n - 1}(a);"
        yield "}"
    yield f"void big(int a) {{ level{size - 1}(a); }}"


def calls(size: int) -> Lines:
    yield "CALLED void callee(int a) { sink = a; }"
    yield "int big(int a) {"
    yield from (f"  callee(a + {n});" for n in range(size))
    yield "  return 0;"
    yield "}"


def members(size: int) -> Lines:
    yield "struct wide {"
    yield from (f"  int m{n};" for n in range(size))
    yield "};"
    yield "int big(struct wide *p, void *v) { return p->m0 + !v; }"


def globals_(size: int) -> Lines:
    yield from (f"int g{n} = {n};" for n in range(size))
    yield "int big(int a) { return a; }"
