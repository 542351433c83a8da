import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from fastreg import _core

os.environ["MPLBACKEND"] = "Agg"

settings.register_profile(
    "quick",
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "deep", settings.get_profile("quick"), max_examples=3000, derandomize=False
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


PATHS = _core.available_paths()[: None if os.environ.get("FASTREG_EVERY_PATH") == "1" else 1]


def pytest_report_header():
    return f"fastreg paths on {platform.machine()}: {', '.join(PATHS)}"


@pytest.fixture(params=PATHS)
def path(request):
    """Runs the test on the fastest vector path or, as in CI, on each that this machine has."""
    before = _core.current_path()
    _core.use_path(request.param)
    yield request.param
    _core.use_path(before)


@pytest.fixture(scope="session")
def data_dir():
    if "FASTREG_TEST_DATA" not in os.environ:
        pytest.skip("set FASTREG_TEST_DATA to the folder of public data sets (see CONTRIBUTING.md)")
    return Path(os.environ["FASTREG_TEST_DATA"])


@pytest.fixture
def python(tmp_path, pytestconfig):
    """Runs code in a fresh interpreter, away from the checkout."""
    filters = [f"-W{own}" for own in ["error", *(pytestconfig.option.pythonwarnings or [])]]
    emulator = os.environ.get("FASTREG_EMULATOR", "").split()  # which this interpreter runs under

    def run(code, check=True, **env):
        done = subprocess.run(
            [*emulator, sys.executable, *filters, "-c", code],
            cwd=tmp_path,
            env={**os.environ, "PYTHONUTF8": "1", **env},
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def save(tmp_path):
    """Writes text as UTF-8, or bytes as they are, and returns the file's path."""

    def write(text, name="sales.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write
