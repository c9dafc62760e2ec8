"""Makes setuptools compile the op library. The rest of the packaging is in pyproject.toml."""

import os
import subprocess
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py


class BuildWithLibrary(build_py):
    def run(self) -> None:
        super().run()
        root = Path() if self.editable_mode else Path(self.build_lib)
        make = ["make", "-f", "library.mk", f"-j{len(os.sched_getaffinity(0))}"]
        variables = [f"PYTHON={sys.executable}", f"PACKAGE={root / 'tf_ops' / 'python'}"]
        subprocess.run([*make, *variables], check=True)


class BinaryDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(cmdclass={"build_py": BuildWithLibrary}, distclass=BinaryDistribution)
