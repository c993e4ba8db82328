"""Constants and intrinsics are bound by name, so a mismatch would select the DSL's scalar default."""

import importlib
import inspect
import pkgutil
from types import FunctionType

import cupy
import numpy as np
import pytest
from numba.core.extending import _Intrinsic

import vs_vfi_kernels
from support.backends import BACKEND_NAMES, run_kernel
from vs_vfi_kernels import dsl
from vs_vfi_kernels.backends import cpu, cuda
from vs_vfi_kernels.dsl import ActiveArea
from vs_vfi_kernels.image import planes, pyramid
from vs_vfi_kernels.image.blend import blend_planes
from vs_vfi_kernels.kernel import TILE_CONSTANTS, Binder, Kernel
from vs_vfi_kernels.motion import compensation
from vs_vfi_kernels.motion.block_matching import SearchGrid

CPU_INTRINSICS = [
    "absolute", "compute_sad", "count_trailing_zeros", "dot", "floor_to_int", "get_tile_columns", "get_tile_rows",
    "load_filtered_tile", "load_patch", "load_tile", "maximum", "minimum", "store_tile",
]  # fmt: skip
CUDA_INTRINSICS = {
    "first_row": "jit.blockIdx.y",
    "row_step": "jit.gridDim.y",
    "first_column": "jit.blockIdx.x",
    "column_step": "jit.gridDim.x",
    "atomic_add": "jit.atomic_add",
    "atomic_max": "jit.atomic_max",
}
CUDA_UFUNCS = {"floor": "floor", "sqrt": "sqrt", "log": "log", "absolute": "abs", "minimum": "fmin", "maximum": "fmax"}
PORTABLE_FUNCTIONS = ["ceil_div", "clamp", "clip", "host_function"]  # the same on both back ends


def bind_name(binder, name):
    """Return the value that `binder` gives to the DSL's `name` in a function that uses it."""
    code = (lambda: dsl).__code__.replace(co_names=(name,))
    return binder.bind(FunctionType(code, vars(dsl))).__globals__[name]


def test_specialize_rejects_unknown_constant():
    with pytest.raises(ValueError, match=r"blend_planes has no constant CELL_WIDTH, ROUND\. Use IS_INTEGER"):
        Kernel.specialize(blend_planes, ROUND=True, CELL_WIDTH=4)


def test_specialize_accepts_constant_of_callee():
    assert "PHASE_BITS" not in compensation.render_obmc.__code__.co_names
    assert Kernel.specialize(compensation.render_obmc, PHASE_BITS=1).constants == (("PHASE_BITS", 1),)


def test_specialize_callee_passes_only_constants_that_callee_reads():
    host_kernel = Kernel.specialize(pyramid.build_levels, STEP=2)
    assert host_kernel.specialize_callee(planes.extract_luma) is Kernel.specialize(planes.extract_luma, STEP=2)
    assert host_kernel.specialize_callee(blend_planes) is Kernel.specialize(blend_planes)


def test_binder_rejects_intrinsic_missing_from_dsl():
    with pytest.raises(ValueError, match="does not define misspelled"):
        Binder({"misspelled": abs}, {}, lambda function: function)


@pytest.mark.parametrize("name", CPU_INTRINSICS)
def test_cpu_binds_each_vector_intrinsic(name):
    assert isinstance(bind_name(cpu.create_binder(Kernel.specialize(compensation.render_obmc)), name), _Intrinsic)


@pytest.mark.parametrize(("name", "builtin"), CUDA_INTRINSICS.items())
def test_cuda_binds_each_grid_and_atomic_intrinsic(name, builtin):
    bound = bind_name(cuda.create_binder(Kernel.specialize(compensation.render_obmc), np.uint8), name)
    assert builtin in inspect.getsource(bound._func)


@pytest.mark.parametrize(("name", "ufunc"), CUDA_UFUNCS.items())
def test_cuda_binds_each_math_function(name, ufunc):
    assert bind_name(cuda.create_binder(Kernel.specialize(compensation.render_obmc), np.uint8), name) is getattr(
        cupy, ufunc
    )


def test_binder_sizes_tiles_as_vectors_on_cpu_and_scalars_on_cuda():
    kernel = Kernel.specialize(compensation.render_obmc, TILE_PLANES=2, TILE_HEIGHT=4, TILE_WIDTH=8)
    names = (*TILE_CONSTANTS, "PATCH_STEP")
    assert [bind_name(cpu.create_binder(kernel), name) for name in names] == [2, 4, 8, 8]
    assert [bind_name(cuda.create_binder(kernel, np.uint8), name) for name in names] == [1, 1, 1, 1]


def test_dsl_functions_are_all_listed_as_intrinsic_or_portable():
    functions = {name for name, value in vars(dsl).items() if isinstance(value, FunctionType | np.ufunc)}
    assert functions - {"NamedTuple"} == {*CPU_INTRINSICS, *CUDA_INTRINSICS, *CUDA_UFUNCS, *PORTABLE_FUNCTIONS}


def test_kernel_modules_import_dsl_functions_without_aliases():
    for module_info in pkgutil.walk_packages(vs_vfi_kernels.__path__, "vs_vfi_kernels."):
        for name, value in vars(importlib.import_module(module_info.name)).items():
            if isinstance(value, FunctionType) and value.__module__ == dsl.__name__:
                assert name == value.__name__, module_info.name


def store_grid(grid, out):
    out[0], out[1], out[2] = grid.radius, grid.step, grid.penalty


def store_struct_fields(area, offset, out):
    store_grid(SearchGrid(area.top, penalty=area.bottom, step=area.left), out)
    out[3] = area.right + offset


@pytest.mark.parametrize("backend", BACKEND_NAMES)
def test_kernel_reads_constructs_and_passes_structs(backend):
    arguments = {"out": np.zeros(4, np.int32), "offset": 10, "area": ActiveArea(top=-1, left=2, bottom=3, right=4)}
    assert run_kernel(backend, store_struct_fields, (1, 1), **arguments).tolist() == [-1, 2, 3, 14]


def test_pack_argument_returns_struct_as_array_of_size_one():
    packed = cuda.pack_argument(ActiveArea(1, 2, 3, 4))  # CuPy passes only such an array by value
    assert (packed.size, packed.tobytes()) == (1, np.int32([1, 2, 3, 4]).tobytes())


def test_run_orders_keyword_arguments_and_rejects_unknown_ones():
    kernel, (first, out) = Kernel.specialize(blend_planes, IS_INTEGER=False), np.zeros((2, 1, 1), np.float32)
    cpu.CPU.run(kernel, (1, 1), first, out=out, t=0.25, second=first + 8)
    assert out.item() == 2
    with pytest.raises(TypeError, match="weight"):
        cpu.CPU.run(kernel, (1, 1), first, first, t=0.25, out=out, weight=1)
