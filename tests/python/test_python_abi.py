"""The package's declarations against collwatch.h, as the C compiler reads it."""

import ctypes
import importlib
import re
import subprocess

import pytest
from support.build_tree import REPO

pytestmark = pytest.mark.simulator_only

HEADER = re.sub(r"/\*.*?\*/", "", (REPO / "include/collwatch.h").read_text(), flags=re.DOTALL)


@pytest.fixture
def package(monkeypatch):
    monkeypatch.syspath_prepend(REPO / "python")
    return importlib.import_module("collwatch")


def assert_in_c(claims):
    source = '#include "collwatch.h"\n' + "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    command = ["cc", "-fsyntax-only", "-I", REPO / "include", "-xc", "-"]
    result = subprocess.run(command, input=source, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr


def test_structures(package):
    claims = []
    for structure in package._abi.SizedStructure.__subclasses__():
        name = f"collwatch{structure.__name__}"
        claims.append(f"sizeof({name}) == {ctypes.sizeof(structure)}")
        for field, _ in structure._fields_:
            layout = getattr(structure, field)
            claims.append(f"offsetof({name}, {field}) == {layout.offset}")
            claims.append(f"sizeof((({name}*)0)->{field}) == {layout.size}")
    assert len(claims) > 50
    assert_in_c(claims)


def test_numbers(package):
    abi = package._abi
    enums = {"collwatch": package.Status, "collwatchOp": package.OpKind, "collwatchNotice": package.NoticeKind}
    macros = ["MAJOR", "MINOR", "EXIT_CODE", "NO_TIMEOUT", *(name for name in vars(abi) if name.startswith("GROUP_"))]
    assert_in_c(
        [f"{head}{item.name.title().replace('_', '')} == {item.value}" for head in enums for item in enums[head]]
        + [f"collwatchAction{word.title()} == {number}" for word, number in abi.ACTIONS.items()]
        + [f"COLLWATCH_{name} == {getattr(abi, name)}" for name in macros]
    )


def test_signatures(package):
    for name, types in (package._abi.QUICK_CALLS | package._abi.BLOCKING_CALLS).items():
        declared = re.search(rf"\b{name}\((.*?)\);", HEADER, re.DOTALL).group(1)
        parameters = [] if declared == "void" else declared.split(",")
        is_pointer = [issubclass(type_, (ctypes._Pointer, ctypes.c_void_p, ctypes.c_char_p)) for type_ in types]
        assert ["*" in parameter for parameter in parameters] == is_pointer, name
