"""Installs each optional package that has a supported, final wheel here. Tests of the others skip.

Given pip's options for another platform, it installs the versions that would be chosen there.
"""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

PIP = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:"]


def resolved(requirement: str, foreign: list[str]) -> str | None:
    """The pinned requirement. Where only a pre-release has a wheel, pip would settle for that."""
    trial = [*PIP, "--dry-run", "--ignore-installed", "--report=-", requirement]
    done = subprocess.run(
        trial + foreign + ["--target=unused"] * bool(foreign), capture_output=True, check=False
    )
    if done.returncode:
        return None
    found = json.loads(done.stdout)["install"]
    if any(re.search(r"\d(a|b|rc|\.dev)\d", item["metadata"]["version"]) for item in found):
        return None
    version = next(item["metadata"]["version"] for item in found if item["requested"])
    return f"{requirement.partition('>=')[0]}=={version}"


extras = tomllib.loads(Path("pyproject.toml").read_text())["project"]["optional-dependencies"]
wanted = [
    item
    for name, items in extras.items()
    if name not in ("bench", "docs", "lint")
    for item in items
]
pins = []
for item in dict.fromkeys(item for item in wanted if not item.startswith("fastreg-ols")):
    pin = resolved(item, sys.argv[1:])
    print(pin or f"{item} has no final wheel for this platform", flush=True)
    pins += [pin] if pin else []
subprocess.run([*PIP, *pins], check=True)
