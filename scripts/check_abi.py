"""Fails unless a header and a library keep all that a released header promised.

Usage: check_abi.py RELEASED_HEADER HEADER LIBRARY

Each header is reduced to named facts: its declarations as text, and the values, offsets and sizes
that the C compiler (CC) gives them. A release may add facts, and may not change or drop one.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

Facts = dict[str, str]

API_VERSION = "GPUANN_API_VERSION"
NOT_CONSTANTS = {"GPUANN_H", "GPUANN_VERSION"}
STRUCT = re.compile(r"typedef struct (\w+) \{(.*?)\} \1;")


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def compiler(*arguments: str | Path) -> str:
    return output(*shlex.split(os.environ.get("CC", "cc")), "-std=c99", *arguments)


def preprocess(header: Path) -> tuple[list[str], str]:
    """The names of the constants, and the header's own declarations on one line."""
    constants, words, is_own = [], [], False
    for line in compiler("-E", "-dD", header).splitlines():
        if source := re.match(r'# \d+ "(.*)"', line):
            is_own = source[1].endswith(header.name)
        elif is_own and line.startswith("#define"):
            constants.append(line.split()[1])
        elif is_own and not line.startswith("#"):
            words += line.split()
    code = " ".join(words).replace("( ", "(").replace(") (", ")(")
    return [name for name in constants if name not in NOT_CONSTANTS], code


def declarations(code: str) -> Iterator[tuple[str, str]]:
    """Each name that the code declares, with its declaration."""
    for statement in filter(None, map(str.strip, code.split(";"))):
        name = re.search(r"\(\*(\w+)\)|(\w+)(?:\(|\[|$)", statement)
        if name is None:
            sys.exit(f"cannot tell what this declares: {statement}")
        yield name[1] or name[2], statement


def evaluate(header: Path, expressions: dict[str, str]) -> Facts:
    """The value of each integer expression, in a program that includes the header."""
    prints = "".join(f'printf("%lld\\n", (long long)({each}));\n' for each in expressions.values())
    source = f"#include <stddef.h>\n#include <stdio.h>\nint main(void) {{\n{prints}}}\n"
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "probe")
        program.with_suffix(".c").write_text(source)
        compiler("-include", header, program.with_suffix(".c"), "-o", program)
        return dict(zip(expressions, output(program).split(), strict=True))


def facts_of(header: Path) -> Facts:
    constants, code = preprocess(header)
    facts = dict(declarations(STRUCT.sub("", code)))
    expressions = {name: name for name in constants}
    for struct, body in STRUCT.findall(code):
        expressions[f"sizeof({struct})"] = f"sizeof({struct})"
        for field, declaration in declarations(body):
            if field != "reserved":  # which a later field may replace
                facts[f"{struct}.{field}"] = declaration
                expressions[f"the offset of {struct}.{field}"] = f"offsetof({struct}, {field})"
    return facts | evaluate(header, expressions)


def may_grow(name: str, released: Facts) -> bool:
    """Whether both sides can tell what the other was compiled with."""
    struct = name.removeprefix("sizeof(").removesuffix(")")
    return struct in (API_VERSION, "gpuann_api") or f"{struct}.struct_size" in released


def functions(facts: Facts) -> list[str]:
    return [name for name, fact in facts.items() if f" {name}(" in fact]


def header_faults(released: Facts, current: Facts) -> Iterator[str]:
    for name, was in released.items():
        now = current.get(name)
        if now is None:
            yield f"{name} is gone"
        elif now != was and not (may_grow(name, released) and int(now) > int(was)):
            yield f"{name} was `{was}`, and is `{now}`"
    for name in functions(current):
        if name in released:
            continue
        if f"gpuann_api.{name.removeprefix('gpuann_')}" not in current:
            yield f"{name} is new, and needs an entry at the end of gpuann_api"
        if current.get(API_VERSION) == released[API_VERSION]:
            yield f"{name} is new, and needs a higher {API_VERSION}"


def library_faults(released: Facts, soname: str, library: Path) -> Iterator[str]:
    exported = output("nm", "--dynamic", "--defined-only", library).split()
    for name in functions(released):
        if name not in exported:
            yield f"{name} is not exported"
    if f"[{soname}]" not in output("readelf", "--dynamic", library):
        yield f"the SONAME is no longer {soname}"


def main(released_header: Path, header: Path, library: Path) -> int:
    released = facts_of(released_header)
    version = released_header.read_text().partition('#define GPUANN_VERSION "')[2].partition('"')[0]
    soname = f"libgpuann.so.{version.partition('.')[0]}"
    faults = [
        *header_faults(released, facts_of(header)),
        *library_faults(released, soname, library),
    ]
    for fault in faults:
        print(f"This breaks the ABI of {version}: {fault}", file=sys.stderr)
    if not faults:
        print(f"The {len(released)} declarations, values, offsets and sizes of {version} are kept.")
    return 1 if faults else 0


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    sys.exit(main(*map(Path, sys.argv[1:])))
