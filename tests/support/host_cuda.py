"""The CUDA back end without a GPU: NVRTC compiles each kernel's generated source, and g++ runs it on the host."""

import atexit
import ctypes
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import cupy
import numpy as np
from cuda.pathfinder import find_nvidia_header_directory
from cupy.cuda import compiler

from vs_vfi_kernels.backends.cuda import (
    THREAD_BLOCK_SHAPE,
    get_argument_types,
    get_grid_shape,
    get_signature,
    pack_argument,
    transpile_kernel,
)
from vs_vfi_kernels.backends.device import Device

_CUDA_SHIM = """
#include <math.h>
#include <tuple>
#define __device__
#define __global__
#define STD std
template <class P, class Q> auto min(P p, Q q) { return p < q ? p : q; }
template <class P, class Q> auto max(P p, Q q) { return p > q ? p : q; }
template <class T> T _floor_divide(T p, T q) { return p / q - (p % q != 0 && (p < 0) != (q < 0)); }
template <class T> T atomicAdd(T *address, T value) { T old = *address; *address += value; return old; }
template <class T> T atomicMax(T *address, T value) { T old = *address; *address = max(old, value); return old; }
struct int3 { int x, y, z; };
struct int4 { int x, y, z, w; };
int3 make_int3(int x, int y, int z) { return {x, y, z}; }
struct { unsigned x, y; } blockIdx, threadIdx, gridDim, blockDim;
static int out_of_bounds_count;
template <class T, int N, bool, bool> struct CArray {
  T *data; long long sizes[N];
  T &at(const long long *indices) {
    long long offset = 0;
    for (int k = 0; k < N; k++) {
      if (indices[k] < 0 || indices[k] >= sizes[k]) return out_of_bounds_count++, *data;
      offset = offset * sizes[k] + indices[k];
    }
    return data[offset];
  }
  T &operator[](long long i) { return at(&i); }
  template <class P> T &_indexing(P p) {
    return std::apply([this](auto... i) -> T & { long long indices[] = {i...}; return at(indices); }, p);
  }
  template <size_t... K> auto shape(std::index_sequence<K...>) { return std::make_tuple(sizes[K]...); }
  auto get_shape() { return shape(std::make_index_sequence<N>()); }
};
"""
_LAUNCHER = """
extern "C" int launch(void **p, unsigned grid_x, unsigned grid_y) {{
  out_of_bounds_count = 0; gridDim = {{grid_x, grid_y}}; blockDim = {{{block[0]}, {block[1]}}};
  for (blockIdx.y = grid_y; blockIdx.y--;) for (blockIdx.x = grid_x; blockIdx.x--;)
    for (threadIdx.y = blockDim.y; threadIdx.y--;) for (threadIdx.x = blockDim.x; threadIdx.x--;) {name}({arguments});
  return out_of_bounds_count;
}}
"""


class HostCudaDevice(Device):
    """Runs the threads sequentially in reverse order, and fails on any out-of-bounds index."""

    name = "cpu"

    def launch(self, kernel, grid, args):
        assert all(arg.flags.c_contiguous for arg in args if isinstance(arg, np.ndarray))
        launch = _compile_launcher(kernel, get_signature(args))
        packed = [
            np.array([arg.ctypes.data, *arg.shape], np.int64)
            if isinstance(arg, np.ndarray)
            else np.asarray(pack_argument(arg))
            for arg in args
        ]
        pointers = (ctypes.c_void_p * len(args))(*(value.ctypes.data for value in packed))
        out_of_bounds_count = launch(pointers, *get_grid_shape(grid))
        assert out_of_bounds_count == 0, f"{kernel.function.__name__} made {out_of_bounds_count} out-of-bounds accesses"


HOST_CUDA = HostCudaDevice()


@cache
def _get_build_directory():
    directory = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, directory)
    return Path(directory)


@cache
def _compile_launcher(kernel, signature):
    source = transpile_kernel(kernel, signature)
    _compile_for_gpu(source)
    arguments = ", ".join(
        f"*({argument_type} *)p[{index}]" for index, argument_type in enumerate(get_argument_types(signature))
    )
    code = _CUDA_SHIM + source.code.replace('#include "cupy/float16.cuh"', "")
    code += _LAUNCHER.format(block=THREAD_BLOCK_SHAPE, name=source.func_name, arguments=arguments)
    library = _get_build_directory() / f"{_compile_launcher.cache_info().misses}.so"
    command = ["g++", "-std=c++17", "-O1", "-w", "-shared", "-fPIC", "-xc++", "-", "-o", library]
    subprocess.run(command, input=code.encode(), check=True)
    return ctypes.CDLL(library).launch


def _compile_for_gpu(source):
    include = Path(cupy.__file__).parent / "_core/include"
    directories = [include, *(include / "cupy/_cccl").glob("*"), find_nvidia_header_directory("cudart")]
    flags = "-arch=sm_90", "-default-device", *(f"-I{directory}" for directory in directories)
    flags += "-pch", f"-pch-dir={_get_build_directory()}"  # parsing CuPy's headers takes two thirds of the time
    program = compiler._NVRTCProgram('#include "cupy/carray.cuh"\n' + source.code)
    assert program.compile((*source.options, *flags))[0]
