"""Prints the dependencies in ./pyproject.toml, with the extras in the argument, such as "ray"."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
print(*project["dependencies"], sep="\n")
for extra in sys.argv[1].split():
    print(*project["optional-dependencies"][extra], sep="\n")
