"""Makes setuptools compile the op library. The rest of the packaging is in pyproject.toml."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

sys.path.insert(0, str(Path(__file__).parent / "build_support"))
import installed

try:
    tensorflow = installed.find()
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
        command = ["make", "-f", "library.mk", f"-j{len(os.sched_getaffinity(0))}"]
        command.append(f"PYTHON={tensorflow.python}")
        if not self.editable_mode:
            package = Path(self.build_lib, "tf_ops", "python")
            # So that the wrappers are made anew, whatever was copied from the checkout.
            (package / "libtf_ops.so").unlink(missing_ok=True)
            command += [f"PACKAGE={package}", "BUILD=build/package"]
        if subprocess.run(command, env=tensorflow.environment, check=False).returncode != 0:
            sys.exit("tf_ops: The library could not be built; see above.")


class BinaryDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(
    cmdclass={"build_py": BuildWithLibrary},
    distclass=BinaryDistribution,
    setup_requires=[] if tensorflow else [installed.REQUIREMENT],
    install_requires=[
        f"{tensorflow.distribution}=={tensorflow.minor}.*" if tensorflow else installed.REQUIREMENT,
        "keras>=3.12",
        "charset-normalizer>=3",
    ],
)
