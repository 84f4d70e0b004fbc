"""Each table of lib/runtimes/python/versions.c against that version's own headers, and the reader
of line tables against that version's own."""

import re

import pytest

from support import pythons
from support.programs import ROOT, run

SOURCES = ROOT / "lib/runtimes/python"


def at(struct, *members):
    return " + ".join(f"offsetof({struct}, {member})" for member in members)


def end(struct, member):
    return f"{at(struct, member)} + sizeof((({struct} *)0)->{member})"


def route(minor):
    if minor >= 13:
        published = {
            "interpreters": "runtime_state.interpreters_head",
            "interpreter_next": "interpreter_state.next",
            "interpreter_threads": "interpreter_state.threads_head",
            "thread_next": "thread_state.next",
            "thread_id": "thread_state.thread_id",
            "thread_frame": "thread_state.current_frame",
        }
        return {f"published.{k}": at("_Py_DebugOffsets", v) for k, v in published.items()}
    threads = "threads.head" if minor >= 11 else "tstate_head"
    return {
        "route.interpreters": at("_PyRuntimeState", "interpreters.head"),
        "route.interpreter_next": at("PyInterpreterState", "next"),
        "route.interpreter_threads": at("PyInterpreterState", threads),
        "route.thread_next": at("PyThreadState", "next"),
        "route.thread_id": at("PyThreadState", "thread_id"),
        "route.thread_frame": at("PyThreadState", "frame") if minor < 11 else "0",
    }


def frame_objects(minor):
    return {
        "style": "PYTHON_FRAME_OBJECTS",
        "line_format": "PYTHON_LNOTAB" if minor == 9 else "PYTHON_LINE_RANGES",
        "instruction_size": "1" if minor == 9 else "sizeof(_Py_CODEUNIT)",
        "frame_size": end("PyFrameObject", "f_lasti"),
        "frame_previous": at("PyFrameObject", "f_back"),
        "frame_code": at("PyFrameObject", "f_code"),
        "frame_instruction": at("PyFrameObject", "f_lasti"),
        "frame_generator": at("PyFrameObject", "f_gen"),
        "frame_values": at("PyFrameObject", "f_valuestack"),
        "frame_locals": at("PyFrameObject", "f_localsplus"),
        "code_size": "sizeof(PyCodeObject)",
        "code_name": at("PyCodeObject", "co_name"),
        "code_stack_size": at("PyCodeObject", "co_stacksize"),
        "code_local_count": at("PyCodeObject", "co_nlocals"),
        "code_cell_arguments": at("PyCodeObject", "co_cell2arg"),
        "function_size": "sizeof(PyFunctionObject)",
        "function_code": at("PyFunctionObject", "func_code"),
        "function_name": at("PyFunctionObject", "func_qualname"),
        "generator_name": at("PyGenObject", "gi_qualname"),
    }


def interpreter_frames(minor):
    frame, entry = "_PyInterpreterFrame", "is_entry" if minor == 11 else "owner"
    return {
        "style": "PYTHON_ENTRY_FLAGS" if minor == 11 else "PYTHON_ENTRY_FRAMES",
        "line_format": "PYTHON_LOCATIONS",
        "frame_size": end(frame, entry),
        "frame_previous": at(frame, "previous"),
        "frame_code": at(frame, "f_code" if minor < 13 else "f_executable"),
        "frame_instruction": at(frame, "prev_instr" if minor < 13 else "instr_ptr"),
        "frame_entry": at(frame, entry),
        "code_size": at("PyCodeObject", "co_code_adaptive"),
        "code_name": at("PyCodeObject", "co_qualname"),
        "code_first_traceable": at("PyCodeObject", "_co_firsttraceable"),
    }


def layout(minor):
    fields = interpreter_frames(minor) if minor >= 11 else frame_objects(minor)
    fields["code_file"] = at("PyCodeObject", "co_filename")
    fields["code_lines"] = at("PyCodeObject", "co_linetable" if minor >= 10 else "co_lnotab")
    fields["code_first_line"] = at("PyCodeObject", "co_firstlineno")
    fields["ascii_size"] = "sizeof(PyASCIIObject)"
    fields["text_size"] = "sizeof(PyCompactUnicodeObject)"
    if 10 <= minor <= 12:
        fields["thread_cframe"] = at("PyThreadState", "cframe")
        fields["cframe_previous"] = at("CFrame" if minor == 10 else "_PyCFrame", "previous")
    if 11 <= minor <= 12:
        fields["cframe_frame"] = at("_PyCFrame", "current_frame")
    return {f"layout.{name}": value for name, value in fields.items()}


def constants(minor):
    fixed = {
        "PYTHON_OBJECT_TYPE": at("PyObject", "ob_type"),
        "PYTHON_OBJECT_SIZE": at("PyVarObject", "ob_size"),
        "PYTHON_OBJECT_SIZE + 0": at("PyASCIIObject", "length"),
        "PYTHON_TUPLE_ITEMS": at("PyTupleObject", "ob_item") if minor < 11 else None,
        "PYTHON_BYTES_DATA": at("PyBytesObject", "ob_sval"),
        "PYTHON_TEXT_STATE": at("PyASCIIObject", "state"),
        "PYTHON_TEXT_WIDTH(STATE(.kind = 4, .interned = 1, .compact = 1))": "4",
        "PYTHON_TEXT_COMPACT": "STATE(.compact = 1)",
        "PYTHON_TEXT_ASCII": "STATE(.ascii = 1)",
        "PYTHON_TYPE_BASIC_SIZE": at("PyTypeObject", "tp_basicsize"),
        "PYTHON_TYPE_FLAGS": at("PyTypeObject", "tp_flags"),
        "PYTHON_TYPE_DICT": at("PyTypeObject", "tp_dict"),
        "PYTHON_TYPE_MRO": at("PyTypeObject", "tp_mro"),
        "PYTHON_FLAG_TEXT": "Py_TPFLAGS_UNICODE_SUBCLASS",
        "PYTHON_FLAG_TYPE": "Py_TPFLAGS_TYPE_SUBCLASS",
        "PYTHON_DICT_KEYS": at("PyDictObject", "ma_keys"),
    }
    if minor >= 12:
        fixed["PYTHON_OWNER_C_STACK"] = (
            f"FRAME_OWNED_BY_{'CSTACK' if minor < 14 else 'INTERPRETER'}"
        )
    return {name: value for name, value in fixed.items() if value}


def members(struct):
    body = re.search(rf"struct {struct} {{(.*?)}};", (SOURCES / "layout.h").read_text(), re.S)[1]
    return re.findall(r"(\w+)[,;]", re.sub(r"//.*", "", body))


PROGRAM = """
#define Py_BUILD_CORE 1
#include <stddef.h>
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_runtime.h>
#include <internal/pycore_interp.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
#include "runtimes/python/versions.c"

#define STATE(...) *(unsigned char *)&(PyASCIIObject){ .state = { __VA_ARGS__ } }.state
#define SHOW(name, ours, theirs) printf("%s|%zu|%zu\\n", name, (size_t)(ours), (size_t)(theirs));

int main(void)
{
    const struct python_version *v = python_versions;
    while (v->minor != PY_MINOR_VERSION)
        v++;
"""


def assert_table_fits(headers, minor, folder):
    expected = {f"layout.{name}": "0" for name in members("python_layout")}
    for name in members("python_route"):
        expected |= {f"route.{name}": "0", f"published.{name}": "0"}
    expected |= route(minor) | layout(minor)
    pairs = {f"v->{name}": value for name, value in expected.items()} | constants(minor)
    checks = "".join(f'SHOW("{ours}", {ours}, {theirs})\n' for ours, theirs in pairs.items())
    (folder / "check.c").write_text(f"{PROGRAM}{checks}}}")
    run("gcc", "-w", f"-I{headers}", f"-I{ROOT}/lib", "check.c", "-o", "check", cwd=folder)
    rows = [line.split("|") for line in run(folder / "check").stdout.splitlines()]
    assert len(rows) == len(pairs) > 50
    assert {name: ours for name, ours, _ in rows} == {name: theirs for name, _, theirs in rows}


def test_the_versions_that_the_manual_names_have_tables():
    assert {f"3.{minor}" for minor in range(9, 15)} == set(pythons.VERSIONS)


@pytest.mark.parametrize("version", pythons.VERSIONS)
def test_a_table_fits_the_headers(version, tmp_path):
    headers = pythons.conda(version).parents[1] / f"include/python{version}"
    assert_table_fits(headers, int(version.split(".")[1]), tmp_path)


@pytest.fixture(scope="module")
def line_reader(tmp_path_factory):
    library = tmp_path_factory.mktemp("lines") / "lines.so"
    run("gcc", "-O1", "-shared", "-fPIC", f"-I{ROOT}/lib", SOURCES / "lines.c", "-o", library)
    return library


@pytest.mark.parametrize("version", pythons.VERSIONS)
def test_every_instruction_of_a_module_gets_pythons_own_line(version, line_reader):
    done = run(pythons.conda(version), "-B", pythons.WORKLOADS / "lines.py", line_reader)
    compared, *differences = done.stdout.splitlines()
    assert int(compared) > 3000
    assert not differences
