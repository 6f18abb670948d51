"""The package says what gpuann.h says, and leaves none of it out."""

import ctypes
import re
from pathlib import Path

import gpuann
from gpuann import _abi, _call, _errors, _filters, _options

HEADER = (Path(__file__).parents[2] / "include/gpuann.h").read_text()
CODE = re.sub(r"(?s)/\*.*?\*/", "", HEADER)
CONSTANTS = {name: int(value) for name, value in re.findall(r"#define GPUANN_(\w+) (\d+)", CODE)}
LETTERS = dict(zip("int32_t uint32_t int64_t uint64_t float double".split(), "iIqQfd", strict=True))

# Files are read and written whole, and errors are classes; the rest are reached by name.
NOT_IN_THE_TABLES = {"index_save", "index_load", "status_name", "get_api", "version", "cancel"}
NOT_IN_THE_TABLES |= {"index_add_encoded"}  # its checked twin does all that it does


def test_functions() -> None:
    declared = {}
    for name, arguments in re.findall(r"(?m)^\w[\w *]* gpuann_(\w+)\(([^)]*)\);", CODE):
        if name not in NOT_IN_THE_TABLES and not name.endswith("_destroy"):
            kinds = (
                "p" if "*" in each else LETTERS[each.split()[0]] for each in arguments.split(",")
            )
            declared[name] = "".join(kinds), "gpuann_call_options" in arguments
    bound = {name: (kinds + "pp", True) for name, kinds in _abi.WITH_CALL_OPTIONS.items()}
    bound |= {name: (kinds + "p", False) for name, kinds in _abi.WITHOUT_CALL_OPTIONS.items()}
    assert bound == declared


def test_structs() -> None:
    structs = re.findall(r"typedef struct gpuann_(\w+) \{\s*uint32_t struct_size;([^}]*)\}", CODE)
    assert len(structs) == len(_abi.Sized.__subclasses__())
    for name, body in structs:
        fields = []
        for kind, field, length in re.findall(r"(\S+) (\w+)(?:\[(\d+)\])?;", body):
            pointer = kind.endswith(("*", "_fn"))
            element = getattr(ctypes, "c_void_p" if pointer else f"c_{kind.removesuffix('_t')}")
            fields.append((field, element * int(length) if length else element))
        assert getattr(_abi, name.title().replace("_", ""))._fields_ == fields


def test_constants() -> None:
    respelt = {
        "IP": "INNER_PRODUCT",
        "GPUANN": "NATIVE",
        "INT64": "DEVICE_64",
        "UINT32": "DEVICE_32",
    }
    prefixes = {
        "kind": "KIND_",
        "metric": "METRIC_",
        "id_storage": "IDS_",
        "vector_storage": "VECTORS_",
        "distribution": "DISTRIBUTION_",
        "scan": "SCAN_",
        "format": "FORMAT_",
        "method": "SELECT_BY_",
    }
    for option, prefix in prefixes.items():
        words = {word.upper().replace("-", "_"): n for word, n in _options.WORDS[option].items()}
        ours = {prefix + respelt.get(word, word): number for word, number in words.items()}
        assert ours == {name: n for name, n in CONSTANTS.items() if name.startswith(prefix)}
    for name, number in vars(_filters).items():
        if isinstance(number, int):
            assert number == next(
                filter(None, map(CONSTANTS.get, (name, f"FILTER_{name}", f"COMPARE_{name}")))
            )
    assert [CONSTANTS[f"STAGE_{stage.upper()}"] for stage in _call.STAGES] == list(range(8))
    assert _errors.BY_STATUS[CONSTANTS["DEVICE_LOST"]] is gpuann.DeviceLostError
    assert f'GPUANN_VERSION "{gpuann.__version__}"' in HEADER


def test_every_field_has_a_typed_name() -> None:
    for ours, struct in (
        (gpuann.IndexOptions, _abi.IndexOptions),
        (gpuann.IndexInfo, _abi.IndexInfo),
        (gpuann.ContextInfo, _abi.ContextInfo),
        (gpuann.MemoryEstimate, _abi.MemoryEstimate),
        (gpuann.Tuning, _abi.Tuning),
    ):
        assert set(ours.__annotations__) == {field[0] for field in struct._fields_} - {"reserved"}
