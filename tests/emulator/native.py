"""Turn a kernel's NVVM IR into x86-64 object code, and load such code."""

import itertools
import re
import warnings
from pathlib import Path

import llvmlite.binding as llvm

PRELUDE = Path(__file__).with_name("prelude.ll")
SHARED_PREFIX = "_cudapy_smem"  # How numba-cuda names shared arrays.
SHARED_LIMIT = 48 * 1024  # A kernel with more static shared memory does not assemble.
POISON = 0xCD

# What the rewriting adds calls to, or renames calls to, without the module having declared it.
DECLARATIONS = """
declare void @emulated.barrier(i32)
declare void @emulated.check_alignment(ptr, i64)
"""

GPU_ONLY_LINES = re.compile(r'^(target |@"llvm\.used"|!nvvm).*', re.MULTILINE)
ADDRESS_SPACE = re.compile(r" addrspace\(\d+\)")
BARRIER = re.compile(r'call void @"llvm\.nvvm\.barrier0"\(\)')
INLINE_PTX = re.compile(r'asm\s+(?:sideeffect\s+)?"([^"]*)",\s*"[^"]*"')
VECTOR_ACCESS = re.compile(r"^.*\b(?:load|store) .*<\d+ x \w+>\* (%\S+), align (\d+).*", re.MULTILINE)
UNALIGNED_SHARED_RECORDS = re.compile(r"addrspace\(3\) global \[\d+ x \[\d+ x i8\]\] undef, align 1$", re.MULTILINE)

# Inline PTX, with single spaces between its words: the prelude's function for it, and that function's parameters.
PTX_INSTRUCTIONS = {
    "mov.u32 $0, %lanemask_lt;": ("emulated.lanemask_lt", ""),
    **{
        f"redux.sync.{operation} $0, $1, $2;": (f"emulated.redux.{operation}", "i32, i32")
        for operation in ("add.s32", "add.u32", "min.s32", "min.u32", "max.s32", "max.u32", "or.b32")
    },
}


def compile_object(kernel_name, modules):
    """Return object code that defines `run_thread(words)`, `poison_shared()` and `word_count()`."""
    machine = _target_machine()
    program = llvm.parse_assembly(PRELUDE.read_text())
    barrier_numbers = itertools.count()
    for module in modules:
        _warn_of_unaligned_records(module)
        program.link_in(llvm.parse_assembly(_rewrite_for_host(module, barrier_numbers)))
    _refuse_undefined_functions(program)

    defined = [function.name for function in program.functions if not function.is_declaration]
    program.link_in(llvm.parse_assembly(_entry_points(program.get_function(kernel_name))))
    program.link_in(llvm.parse_assembly(_shared_poisoner(program, machine.target_data)))
    for name in defined:  # Lets the optimiser drop what is unused or inlined.
        program.get_function(name).linkage = "internal"

    program.triple, program.data_layout = machine.triple, str(machine.target_data)
    program.verify()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(program, passes)
    return machine.emit_object(program)


def load_object(code):
    """Return an execution engine that holds the code for as long as it lives."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


def _target_machine():
    """Baseline x86-64, which has no fused multiply-add, and whose code runs on any machine that finds it cached."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_default_triple().create_target_machine(cpu="x86-64", opt=1, jit=True)


def _rewrite_for_host(module, barrier_numbers):
    """Merge the address spaces, and send what only a GPU can do to the prelude."""
    module = GPU_ONLY_LINES.sub("", module)
    module = ADDRESS_SPACE.sub("", module).replace("= addrspacecast", "= bitcast")
    module = BARRIER.sub(lambda _: f"call void @emulated.barrier(i32 {next(barrier_numbers)})", module)
    module = re.sub(r'^declare void @"llvm\.nvvm\.barrier0".*', "", module, flags=re.MULTILINE)
    module = VECTOR_ACCESS.sub(r"  call void @emulated.check_alignment(ptr \1, i64 \2)\n\g<0>", module)
    return _replace_inline_ptx(module).replace("llvm.nvvm.", "emulated.") + DECLARATIONS


def _replace_inline_ptx(module):
    declarations = set()

    def replace(match):
        instruction = " ".join(match[1].replace(",", ", ").split())
        if instruction not in PTX_INSTRUCTIONS:  # LLVM would abort the process on it.
            raise NotImplementedError(f"inline PTX is not emulated: {instruction}")
        name, parameters = PTX_INSTRUCTIONS[instruction]
        declarations.add(f"\ndeclare i32 @{name}({parameters})")
        return f"@{name}"

    module = INLINE_PTX.sub(replace, module)
    return module + "".join(sorted(declarations))


def _warn_of_unaligned_records(module):
    if UNALIGNED_SHARED_RECORDS.search(module):
        warnings.warn(
            "numba-cuda aligns a shared array of records to one byte, so a GPU may fault on its fields; "
            "pass alignment=8 to cuda.shared.array",
            stacklevel=4,
        )


def _refuse_undefined_functions(program):
    undefined = [
        function.name.replace("emulated.", "llvm.nvvm.")
        for function in program.functions
        if function.is_declaration and not function.name.startswith(("llvm.", "scheduler_"))
    ]
    if any(name.startswith("llvm.nvvm.redux.") for name in undefined):
        raise NotImplementedError(
            "NVVM takes llvm.nvvm.redux.* for an external function, so the kernel would not link; "
            'use inline PTX such as "redux.sync.min.s32 $0, $1, $2;"'
        )
    if undefined:
        raise NotImplementedError(f"not emulated: {', '.join(undefined)}; see {PRELUDE.name}")


def _entry_points(kernel):
    """IR for `run_thread`, which reads each of the kernel's parameters from a word of its own, and `word_count`."""
    types = [str(parameter.type) for parameter in kernel.arguments]
    loads = "\n".join(
        f"%address{i} = getelementptr i64, ptr %words, i32 {i}\n%value{i} = load {type_}, ptr %address{i}"
        for i, type_ in enumerate(types)
    )
    values = ", ".join(f"{type_} %value{i}" for i, type_ in enumerate(types))
    return f"""
        declare void @"{kernel.name}"({", ".join(types)})
        define void @run_thread(ptr %words) {{
            {loads}
            call void @"{kernel.name}"({values})
            ret void
        }}
        define i32 @word_count() {{
            ret i32 {len(types)}
        }}
    """


def _shared_poisoner(program, layout):
    """IR for `poison_shared`. Shared arrays are ordinary globals here, since one block runs at a time."""
    sizes = {
        variable.name: layout.get_abi_size(variable.global_value_type)
        for variable in program.global_variables
        if variable.name.startswith(SHARED_PREFIX)
    }
    if sum(sizes.values()) > SHARED_LIMIT:
        raise RuntimeError(f"{sum(sizes.values())} bytes of static shared memory; a GPU allows {SHARED_LIMIT}")
    declarations = "\n".join(f'@"{name}" = external global i8' for name in sizes)
    fills = "\n".join(
        f'call void @llvm.memset.p0.i64(ptr @"{name}", i8 {POISON}, i64 {size}, i1 false)'
        for name, size in sizes.items()
    )
    return f"""
        {declarations}
        declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
        define void @poison_shared() {{
            {fills}
            ret void
        }}
    """
