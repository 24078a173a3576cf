import dataclasses
import re
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

from aot_app.service.settings import Settings

PROJECT = Path(__file__).parents[2]


def test_the_manual_has_every_setting_with_its_default():
    rows = re.findall(r"(?m)^\| `(AOT_\w+)` \|(.*?)\|", (PROJECT / "docs/deployment.md").read_text())
    defaults = {
        f"AOT_{field.name.upper()}": "" if field.default is None else str(field.default).removesuffix(".0")
        for field in dataclasses.fields(Settings)
    }
    assert {name: text.strip(" `") for name, text in rows} == {
        name: text.lower() for name, text in defaults.items()
    }


def test_the_images_pin_every_dependency_within_its_range():
    """If this fails, run docker/lock.sh."""
    lines = (PROJECT / "docker/constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    for requirement in map(Requirement, project["dependencies"] + project["optional-dependencies"]["ray"]):
        assert pins[requirement.name] in requirement.specifier, requirement
