"""Installs each optional package that has a wheel here. The tests of the others skip."""

import subprocess
import sys
import tomllib
from pathlib import Path

extras = tomllib.loads(Path("pyproject.toml").read_text())["project"]["optional-dependencies"]
wanted = [item for name, items in extras.items() if name not in ("bench", "lint") for item in items]
for item in wanted:
    if not item.startswith("fastreg-ols"):
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:", item]
        print(item, "has no wheel here" if subprocess.run(pip).returncode else "is installed")
