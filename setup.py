"""Compile the kernels while installing, so that no command has to."""

import compileall
import subprocess
import sys

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithKernels(build_py):
    def run(self) -> None:
        super().run()
        folder = "." if self.editable_mode else self.build_lib
        command = [sys.executable, "-B", "-m", "searchlab.kernels.build"]
        if subprocess.run(command, cwd=folder, check=False).returncode:
            self.warn("The kernels were not compiled. Each will be when it is first used.")
        if self.editable_mode:  # pip does this for a wheel. Python may be told to save none itself.
            compileall.compile_dir("searchlab", quiet=1)


setup(cmdclass={"build_py": BuildWithKernels})
