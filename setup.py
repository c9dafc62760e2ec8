"""Makes setuptools compile the op library. The rest of the packaging is in pyproject.toml."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

sys.path.insert(0, str(Path(__file__).parent / "build_support"))
import cuda
import installed
import jobs

try:
    tensorflow = installed.find()
    needs_nvcc = cuda.choose_here(tensorflow is not None and tensorflow.cpu_only).fetch
    job_count = jobs.count()
except installed.BuildError as error:
    sys.exit(f"tf_ops: {error}")


class BuildWithLibrary(build_py):
    def run(self) -> None:
        if tensorflow is None:
            sys.exit(f'tf_ops: There is no TensorFlow. Run: pip install "{installed.REQUIREMENT}"')
        if shutil.which("make") is None:
            sys.exit(
                "tf_ops: The build needs make and g++. Install them (Debian: build-essential)."
            )
        super().run()
        command = ["make", "-f", "library.mk", f"-j{job_count}"]
        command.append(f"PYTHON={tensorflow.python}")
        if not self.editable_mode:
            package = Path(self.build_lib, "tf_ops", "python")
            # So that the wrappers are made anew, whatever was copied from the checkout.
            (package / "libtf_ops.so").unlink(missing_ok=True)
            # A checkout's own objects may be for another TensorFlow, unless `make wheel` says so.
            objects = os.environ.get("TF_OPS_OBJECTS", "build/package")
            command += [f"PACKAGE={package}", f"BUILD={objects}"]
        # An nvcc from PyPI is in the build's environment, which the user's interpreter cannot see.
        environment = tensorflow.environment | {"TF_OPS_BUILD_PATH": os.pathsep.join(sys.path)}
        if subprocess.run(command, env=environment, check=False).returncode != 0:
            sys.exit("tf_ops: The library could not be built; see above.")


class BinaryDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForEveryPython(bdist_wheel):
    """The library uses nothing of Python's."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


build_requirements = [] if tensorflow else [installed.REQUIREMENT]
if needs_nvcc:
    build_requirements += cuda.PYPI

setup(
    cmdclass={"build_py": BuildWithLibrary, "bdist_wheel": WheelForEveryPython},
    distclass=BinaryDistribution,
    setup_requires=build_requirements,
    install_requires=[
        f"{tensorflow.distribution}=={tensorflow.minor}.*" if tensorflow else installed.REQUIREMENT,
        "keras>=3.12",
        "charset-normalizer>=3",
    ],
)
