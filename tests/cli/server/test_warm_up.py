import subprocess
import sys

# In a new process, where no other test has called a kernel.
SCRIPT = """
import importlib, pkgutil
import numba, service
from cli.server.warm_up import compile_all_kernels, is_compiled

compile_all_kernels()
assert is_compiled()
found = pkgutil.walk_packages(service.__path__, "service.")
modules = [importlib.import_module(module.name) for module in found]
kernels = {value for module in modules for value in vars(module).values() if numba.extending.is_jitted(value)}
called_by_kernels = {name for kernel in kernels for name in kernel.py_func.__code__.co_names}
print(*{kernel.__name__ for kernel in kernels if not kernel.signatures} - called_by_kernels)
assert kernels
"""


def test_the_warm_up_reaches_every_kernel():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split() == []
