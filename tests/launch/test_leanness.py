import subprocess
import sys


def test_a_launcher_imports_nothing_that_only_its_worker_needs():
    program = "import sys, jobyard.worker.launcher; print(*{'asyncio', 'ssl', 'psutil'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout == b"\n"
