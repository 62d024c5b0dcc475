"""Turning LLVM IR into code in this process."""

import contextlib
import ctypes
import functools
import itertools
import re
import string
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import llvmlite.binding as llvm

from unified.core.interrupts import uninterrupted
from unified.core.process.lazy import exclusively, lock
from unified.core.version import VERSION
from unified.native.runtime import disk_cache
from unified.native.target import tuning
from unified.native.target.machine import Machine, host_machine

_Tracker: TypeAlias = llvm.ResourceTracker
_Linker: TypeAlias = llvm.LLJIT

_library_numbers = itertools.count()
# A linker remembers something of each library until it is gone itself, with the last of them.
_LIBRARIES_PER_LINKER = 64
#: The tracker and the linker of each library that is yet to be unloaded.
_unwanted: list[tuple[_Tracker, _Linker]] = []


class Library:
    """Code that stays loaded for as long as this object lives."""

    def __init__(self, tracker: _Tracker, linker: _Linker, exports: Sequence[str]) -> None:
        self.addresses: dict[str, int] = {name: tracker[name] for name in exports}
        weakref.finalize(self, _unload, (tracker, linker)).atexit = False


def _close(tracker: _Tracker, linker: _Linker) -> None:
    tracker.close()  # While its linker is still held.


def _unload(*libraries: tuple[_Tracker, _Linker]) -> None:
    """The collector may call this anywhere, so it waits for no lock: the next load tries again."""
    _unwanted.extend(libraries)
    with uninterrupted():
        if lock.acquire(blocking=False):
            try:
                while _unwanted:
                    _close(*_unwanted.pop())
            finally:
                lock.release()


def _has_jit_link(machine: Machine) -> bool:
    """Whether llvmlite has LLVM's newer linker there."""
    return not machine.is_windows


@functools.cache
def _target_machine(machine: Machine, effort: int = 2) -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if machine.triple != llvm.get_process_triple():
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(machine.triple)
    # JITLink adds stubs for calls to far addresses. Without it, the code must reach them itself.
    reloc, size = ("pic", "small") if _has_jit_link(machine) else ("default", "jitdefault")
    return target.create_target_machine(
        machine.cpu, machine.features, opt=effort, reloc=reloc, codemodel=size
    )


@functools.lru_cache(maxsize=1)
def _linker(generation: int) -> _Linker:
    _target_machine(host_machine())
    return llvm.create_lljit_compiler(use_jit_link=_has_jit_link(host_machine()))


@functools.cache  # llvmlite never frees a pass manager.
def _passes() -> llvm.ModulePassManager:
    """The loops are vectorised and hoisted already, so a few quick passes are all they need."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    return passes


class _Pipeline(llvm.ModulePassManager):  # type: ignore[misc]
    """One of LLVM's standard sequences of passes. It runs only once, so it has to be freed."""

    # In llvmlite's own class, a base that does nothing hides this.
    _dispose = llvm.NewPassManager._dispose


@contextlib.contextmanager
def _pass_builder(target: llvm.TargetMachine) -> Iterator[llvm.PassBuilder]:
    with llvm.create_pipeline_tuning_options(3) as options:
        # These take longer than all else, for little gain. A loop can still ask to be unrolled.
        options.slp_vectorization = options.loop_unrolling = False
        with llvm.create_pass_builder(target, options) as builder:
            yield builder


def _with_loops_optimised(module: llvm.ModuleRef, target: llvm.TargetMachine) -> str | None:
    """The text of a module after all of LLVM's passes on `run`; None if they would take too long.

    They drop checks, hoist, and vectorise, but never reorder arithmetic on floats.
    """
    if str(module.get_function("run")).count("\n") > tuning.MOST_OPTIMISED_INSTRUCTIONS:
        return None
    # Kernels are as they should be already. Only the text has a way to take this mark off again.
    for function in module.functions:
        if not function.is_declaration and function.name != "run":
            function.add_function_attribute("optnone")
    with _pass_builder(target) as builder:
        passes = builder.getModulePassManager()
        passes.__class__ = _Pipeline
        with passes:
            passes.run(module, builder)
    return str(module).replace(" optnone", "")


def object_code(text: str, machine: Machine, effort: int = 2) -> bytes:
    """The module compiled for this machine. An effort of 3 is for one that has loops of steps."""
    with (
        exclusively(),
        llvm.create_context() as context,
        llvm.parse_assembly(text, context) as module,
    ):
        target = _target_machine(machine, min(effort, 2))
        module.triple, module.data_layout = machine.triple, str(target.target_data)
        module.verify()
        if effort:
            with _pass_builder(target) as builder:
                _passes().run(module, builder)
        if effort > 2 and (optimised := _with_loops_optimised(module, target)):
            with llvm.parse_assembly(optimised, context) as final:
                return bytes(target.emit_object(final))
        return bytes(target.emit_object(module))


def target_key() -> str:
    """What the code for a text depends on."""
    return f"{VERSION} {llvm.llvm_version_info} {host_machine()}"


def cached_code(text: str, effort: int) -> bytes:
    """`object_code` for this machine, from the disk cache if that has it."""
    key = f"{target_key()} {effort}\n{text}"
    return disk_cache.cached(key, lambda: object_code(text, host_machine(), effort))


def load(code: Sequence[bytes], imports: Mapping[str, int], exports: Sequence[str]) -> Library:
    """Link object files into this process."""
    builder = llvm.JITLibraryBuilder().add_current_process()
    for image in code:
        builder.add_object_img(image)
    for name, address in imports.items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    with exclusively():
        _unload()
        generation, number = divmod(next(_library_numbers), _LIBRARIES_PER_LINKER)
        linker = _linker(generation)
        return Library(builder.link(linker, f"library{number}"), linker, exports)


def address_of(function: Any) -> int:
    """Where a ctypes function lies."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def filled_in(filename: str, **settings: object) -> str:
    """One of this package's files of IR, with a value for each `$name`."""
    text = Path(__file__).with_name(filename).read_text(encoding="utf-8")
    return string.Template(text).substitute(settings)


def load_services(text: str, imports: dict[str, int]) -> dict[str, int]:
    """Load IR that all functions share, for good. Gives each `unified_` function's address."""
    of_python = set(re.findall(r"@(Py\w+)", text)) - imports.keys()
    imports = imports | {name: address_of(ctypes.pythonapi[name]) for name in of_python}
    services = re.findall(r"define \w+ @(unified_\w+)", text)
    # These only call other functions, so optimising them would merely delay the first result.
    library = load([cached_code(text, effort=0)], imports, services)
    # Threads may still be in this code while the interpreter shuts down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
    return library.addresses
