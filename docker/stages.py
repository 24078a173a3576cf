"""Carries out a Dockerfile's stages in folders, with bubblewrap in place of a Docker engine."""

import json
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

SYSTEM_PATH = "/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass
class Image:
    root: Path
    env: dict[str, str] = field(default_factory=lambda: {"PATH": SYSTEM_PATH})
    workdir: str = "/"
    user: str = "0:0"
    commands: dict[str, list[str]] = field(default_factory=dict)
    """Of ENTRYPOINT, CMD and HEALTHCHECK."""

    def path(self, inside: str) -> Path:
        return self.root / PurePosixPath(self.workdir, inside).relative_to("/")

    def command(self, words: list[str], env: dict[str, str], options: list[str]) -> list[str]:
        """Runs `words` as process 1 of this image, on the machine's network. `options` are bubblewrap's."""
        user, group = self.user.split(":")
        accounts = [line.split(":") for line in self.path("/etc/passwd").read_text().splitlines()]
        home = next(account[5] for account in accounts if account[2] == user)
        variables = [
            word for pair in ({"HOME": home} | self.env | env).items() for word in ("--setenv", *pair)
        ]
        return [
            *("bwrap", "--bind", str(self.root), "/", "--dev", "/dev", "--proc", "/proc"),
            *("--perms", "1777", "--tmpfs", "/dev/shm", "--chdir", self.workdir),
            *("--ro-bind", "/etc/hosts", "/etc/hosts", "--ro-bind", "/etc/resolv.conf", "/etc/resolv.conf"),
            *("--unshare-pid", "--as-pid-1", "--die-with-parent", "--clearenv", *variables, *options),
            *("setpriv", "--reuid", user, "--regid", group, "--clear-groups", *words),
        ]


@dataclass
class Builder:
    """Knows the instructions that this project's Dockerfile uses, and refuses any other."""

    project: Path
    folder: Path
    base: Path
    """Stands in for the registry's image."""
    arguments: dict[str, str]
    run_options: list[str]
    """More of bubblewrap's options, for RUN."""
    built: dict[str, Image] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._context = self.folder / "context"
        _copy_context(self.project, self._context)
        text = re.sub(r"(?m)^\s*#.*\n", "", (self.project / "Dockerfile").read_text()).replace("\\\n", "")
        self._stages: dict[str, tuple[str, list[str]]] = {}
        for stage in re.split(r"(?m)^FROM ", text)[1:]:
            head, *lines = filter(None, stage.splitlines())
            parent, _, name = head.split()
            self._stages[name] = parent, lines

    def build(self, name: str) -> Image:
        if name not in self.built:
            parent_name, lines = self._stages[name]
            parent = self.build(parent_name) if parent_name in self._stages else Image(self.base)
            image = replace(parent, root=self.folder / name, env={**parent.env}, commands={**parent.commands})
            _copy(parent.root, image.root)
            arguments: dict[str, str] = {}
            for line in lines:
                print(f"[{name}] {' '.join(line.split())}", flush=True)
                self._apply(image, arguments, *line.split(maxsplit=1))
            self.built[name] = image
        return self.built[name]

    def _apply(self, image: Image, arguments: dict[str, str], instruction: str, rest: str) -> None:
        flags = {}
        while flag := re.match(r"--([\w-]+)=(\S+)\s+", rest):
            flags[flag[1]], rest = flag[2], rest[flag.end() :]
        match instruction:
            case "ARG":
                name, _, default = shlex.split(rest)[0].partition("=")
                arguments[name] = self.arguments.get(name, default)
            case "ENV":
                expanded = re.sub(r"\$(\w+)", lambda name: image.env[name[1]], rest)
                image.env |= dict(pair.split("=", 1) for pair in shlex.split(expanded))
            case "WORKDIR":
                image.path(rest).mkdir(parents=True, exist_ok=True)
                image.workdir = str(PurePosixPath(image.workdir, rest))
            case "USER":
                image.user = rest
            case "COPY":
                origin = self.build(flags["from"]).root if "from" in flags else self._context
                *sources, target = rest.split()
                for source in (origin / name.lstrip("/") for name in sources):
                    into = source.is_file() and target.endswith("/")
                    _copy(source, image.path(target) / source.name if into else image.path(target))
            case "RUN":
                options = [*self.run_options, *self._mount(flags.get("mount"))]
                if subprocess.run(image.command(["/bin/sh", "-c", rest], arguments, options)).returncode:
                    raise SystemExit("FAILED: the RUN above")
            case "ENTRYPOINT" | "CMD" | "HEALTHCHECK":
                image.commands[instruction] = json.loads(rest.removeprefix("CMD"))
            case "EXPOSE" | "VOLUME":
                pass
            case _:
                raise SystemExit(f"The replay does not know the instruction {instruction}.")

    def _mount(self, flag: str | None) -> list[str]:
        if flag is None:
            return []
        mount = dict(pair.split("=") for pair in flag.split(","))
        if mount["type"] == "cache":
            return ["--tmpfs", mount["target"]]
        return ["--ro-bind", str(self._context / mount["source"]), mount["target"]]


def _copy(source: Path, target: Path) -> None:
    """Keeps owners and modes, and merges a folder into one that exists."""
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "--archive", "--no-target-directory", source, target], check=True)


def _copy_context(project: Path, context: Path) -> None:
    """What .dockerignore lets in. It has the form: `*`, then `!path` lines, then `**/name` lines."""
    everything, *rules = (project / ".dockerignore").read_text().split()
    assert everything == "*" and all(rule.startswith(("!", "**/")) for rule in rules)
    for name in (rule[1:] for rule in rules if rule.startswith("!")):
        if (project / name).exists():
            _copy(project / name, context / name)
    for pattern in (rule[3:] for rule in rules if rule.startswith("**/")):
        for path in list(context.rglob(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
