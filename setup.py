"""Build the Cython extensions. SKGROWTH_BOUNDSCHECK=1 builds them with bounds checks on."""

import os
import subprocess
import sys
import sysconfig
from glob import glob
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

KERNELS = "skgrowth/_kernels"
PLATFORM = sysconfig.get_platform()
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-wrapv", "-Wno-psabi"]
# GCC would otherwise leave small matrices in memory, and copy a few vectors with its slow string instructions.
GCC_FLAGS = ["--param=max-completely-peeled-insns=1500", "-fno-tree-loop-distribute-patterns"]
WINDOWS_TARGETS = {"win-amd64": "x86_64-windows-gnu", "win-arm64": "aarch64-windows-gnu"}

# One E-step source is compiled once for each instruction set, with these flags.
INSTRUCTION_SETS: dict[str, list[str]] = {"portable": []}
if PLATFORM.endswith(("x86_64", "amd64")):
    INSTRUCTION_SETS["avx2"] = ["-DLANES=4", "-mavx2", "-mfma"]
    INSTRUCTION_SETS["avx512"] = ["-DLANES=8", "-mavx512f", "-mavx512dq", "-mfma"]
# The kernels are specialised by inlining them with constant sizes.
ALWAYS_INLINE = "-DCYTHON_INLINE=inline __attribute__((always_inline))"


def extension(path: str, *flags: str) -> Extension:
    shared = sorted(glob(f"{KERNELS}/*.h") + glob(f"{KERNELS}/*.pxi") + glob("skgrowth/*/*.pxd"))
    name, sources = path.replace("/", "."), [f"{path}.pyx"]
    return Extension(name, sources, include_dirs=[KERNELS], depends=shared, extra_compile_args=[*FLAGS, *flags])


class BuildExtensions(build_ext):
    def build_extensions(self) -> None:
        self.parallel = os.cpu_count()
        if PLATFORM not in WINDOWS_TARGETS and not self.compiles_with_clang():
            for each in self.extensions:
                each.extra_compile_args += GCC_FLAGS
        super().build_extensions()

    def compiles_with_clang(self) -> bool:
        """Its name does not tell: on a Mac, gcc is Clang."""
        version = subprocess.run([*self.compiler.compiler, "--version"], capture_output=True, text=True, check=True)
        return "clang" in version.stdout

    def build_extension(self, ext: Extension) -> None:
        """On Windows, Zig's copy of Clang compiles: the kernels need vector types, which MSVC lacks."""
        if PLATFORM not in WINDOWS_TARGETS:
            return super().build_extension(ext)
        module = Path(self.get_ext_fullpath(ext.name))
        module.parent.mkdir(parents=True, exist_ok=True)
        python = Path(sys.base_prefix, "libs", f"python{sysconfig.get_config_var('py_version_nodot')}.lib")
        compiler = [sys.executable, "-m", "ziglang", "cc", "-target", WINDOWS_TARGETS[PLATFORM], "-shared", "-s"]
        includes = [f"-I{folder}" for folder in (*ext.include_dirs, *self.include_dirs)]
        subprocess.run([*compiler, *ext.extra_compile_args, *includes, *ext.sources, python, "-o", module], check=True)
        for import_library in module.parent.glob(f"{Path(ext.sources[0]).stem}*.lib"):
            import_library.unlink()


extensions = [
    *(extension(f"{KERNELS}/estep_{name}", ALWAYS_INLINE, *flags) for name, flags in INSTRUCTION_SETS.items()),
    *(extension(f"{KERNELS}/{name}") for name in ("algebra", "integrals", "likelihood", "packing")),
    *(extension(f"skgrowth/_autodiff/{name}") for name in ("recorder", "tape")),
    extension("skgrowth/_optimize/lbfgs"),
]
checked = os.environ.get("SKGROWTH_BOUNDSCHECK") == "1"
directives = {"language_level": 3, "boundscheck": checked, "wraparound": False, "cdivision": True}

setup(
    ext_modules=cythonize(
        extensions, build_dir="build/checked" if checked else "build", compiler_directives=directives
    ),
    cmdclass={"build_ext": BuildExtensions},
)
