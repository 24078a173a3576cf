"""All that a program may be written against, a line each: names, arguments, flags, routes and messages."""

import dataclasses
import inspect
import typing
from importlib import import_module

import typer

from aot_app.cli import app
from tests.media.clips import encoded
from tests.service import work

# Not exported, but what the exported functions return.
_RETURNED = {
    "Client.jobs": lambda client: type(client.Client().jobs),
    "Client.sessions": lambda client: type(client.Client().sessions),
}


def python_names():
    for package in ("aot", "aot.media", "aot_kernels", "aot_app.client"):
        module = import_module(package)
        for name in module.__all__:
            yield from _described(f"{package}.{name}", getattr(module, name))
    for name, find in _RETURNED.items():
        yield from _members(f"aot_app.client.{name}", find(import_module("aot_app.client")))


def _described(name, value):
    yield name
    if inspect.isclass(value):
        yield from _members(name, value)
        if issubclass(value, Exception):
            yield from (f"{name} is a {base.__name__}" for base in value.__mro__[1:-3])
        if not inspect.isfunction(value.__init__) or hasattr(value, "model_fields"):
            return
    if inspect.isclass(value) or inspect.isroutine(value):
        for place, parameter in enumerate(inspect.signature(value).parameters.values()):
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                yield f"{name}({parameter.name} at {place})"
            if typing.get_origin(parameter.annotation) is typing.Unpack:
                (keywords,) = typing.get_args(parameter.annotation)
                yield from (f"{name}({keyword}=)" for keyword in keywords.__optional_keys__)
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                yield f"{name}({parameter.name}{'' if parameter.default is parameter.empty else '='})"


def _members(name, cls):
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    yield from (f"{name}.{field}" for field in [*fields, *getattr(cls, "model_fields", ())])
    for base in (base for base in cls.__mro__ if base.__module__.startswith("aot")):
        for member in vars(base):
            if not member.startswith(("_", "model_")) and hasattr(cls, member):
                yield from _described(f"{name}.{member}", getattr(cls, member))


def flags(command=None, name="aot"):
    command = command or typer.main.get_command(app)
    yield name
    for parameter in command.params:
        if parameter.param_type_name == "option":
            yield from (f"{name} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))
        if parameter.envvar:
            yield f"{name} ${parameter.envvar}"
    for word, inner in getattr(command, "commands", {}).items():
        yield from flags(inner, f"{name} {word}")


def routes(server):
    document = work.ok(server.http.get("/openapi.json"))
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"{method.upper()} {path}"
            for parameter in operation.get("parameters", ()):
                yield from _fields(f"{route} {parameter['in']} {parameter['name']}", parameter, document)
            answers = {status: one for status, one in operation["responses"].items() if status < "3"}
            for part, body in {"takes": operation.get("requestBody", {}), **answers}.items():
                yield f"{route} {part}"
                for media_type, content in body.get("content", {}).items():
                    yield from _fields(f"{route} {part} {media_type}", content, document)


def _fields(name, schema, document):
    yield name
    yield from (f"{name} = {value}" for value in schema.get("enum", ()))
    inner = [schema[key] for key in ("schema", "items") if key in schema] + schema.get("anyOf", [])
    if "$ref" in schema:
        inner.append(document["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
    for one in inner:
        yield from _fields(name, one, document)
    for field, one in schema.get("properties", {}).items():
        yield from _fields(f"{name} .{field}", one, document)


def socket_messages(server):
    """The fields of the answers to each kind of message. The server must have clicks."""
    frames = [encoded(image) for image in work.images(3)]
    with server.connect(work.new_session(server.http, policy="latest", max_size=128)) as socket:
        yield from _keys("connect", work.receive(socket))
        work.send_mask(socket, work.MASK, mask_kind="ids", id=None)
        socket.send(frames[0])
        yield from _keys("mask", work.receive(socket))
        for message in (
            {"type": "select", "id": 3, "points": [[24, 18]], "negative_points": [[90, 5]], "box": None},
            {"type": "absent", "id": 1},
            {"type": "remove", "id": 2},
        ):
            work.say(socket, **message)
            socket.send(frames[1])
            yield from _keys(message["type"], work.receive(socket))
        socket.send(b"no picture")
        yield from _keys("bad frame", work.receive(socket))
        for _ in range(20):
            socket.send(frames[2])
        for _ in range(20):
            yield from _keys("burst", work.receive(socket))


def _keys(name, value):
    if isinstance(value, dict):
        name = f"socket {name} gives {value['type']}" if "type" in value else name
        for key, inner in value.items():
            yield f"{name} .{key}"
            yield from _keys(f"{name} .{key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _keys(name, inner)


def listing(server):
    return sorted({*python_names(), *flags(), *routes(server), *socket_messages(server)})
