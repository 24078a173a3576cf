"""The server itself: health, metrics, models, what it offers, and the browser's cookie."""

from importlib.metadata import version
from typing import Literal

import prometheus_client
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from aot.errors import CapacityError
from aot.media.results.exports import FORMATS
from aot.models.catalog import CATALOG
from aot_app.api.common import TheService, gives
from aot_app.api.guard import COOKIE, bearer, cookie_for
from aot_app.service import lanes

router = APIRouter(tags=["server"])

VERSION = version("aot-runtime")


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Model(BaseModel):
    name: str
    family: str
    installed: bool


class ModelList(BaseModel):
    default: str
    models: list[Model]


class ClickStatus(BaseModel):
    status: Literal["loading", "ready", "unavailable"]
    reason: str | None


class Export(BaseModel):
    name: str
    file_name: str
    media_type: str
    description: str


class Limits(BaseModel):
    upload_bytes: int
    message_bytes: int
    pixels: int
    objects: int


class Info(BaseModel):
    version: str
    clicks: ClickStatus
    exports: list[Export]
    limits: Limits


class Auth(BaseModel):
    required: bool
    authenticated: bool


@router.get("/healthz")
async def get_health() -> Health:
    return Health()


@router.get("/readyz")
async def get_readiness(service: TheService) -> Health:
    if not service.pool.links:
        raise CapacityError("No worker has warmed up.")
    return Health()


@router.get("/metrics", response_class=Response, responses=gives("text/plain"))
async def get_metrics(service: TheService) -> Response:
    await service.measure()
    text = await lanes.disk(prometheus_client.generate_latest)
    return Response(text, media_type=prometheus_client.CONTENT_TYPE_LATEST)


@router.get("/v1/models")
async def list_models(service: TheService) -> ModelList:
    await service.pool.first()  # `auto` depends on the kind of device
    installed = await service.pool.models.installed()
    models = [
        Model(name=name, family=spec.family, installed=name in installed) for name, spec in CATALOG.items()
    ]
    return ModelList(default=await service.pool.models.resolve(None), models=models)


@router.get("/v1/info")
async def get_info(service: TheService) -> Info:
    return Info(
        version=VERSION,
        clicks=ClickStatus(status=service.clicks.status, reason=service.clicks.reason),
        exports=[Export(name=name, **vars(known)) for name, known in FORMATS.items()],
        limits=Limits(**{name: getattr(service.settings, f"max_{name}") for name in Limits.model_fields}),
    )


@router.get("/v1/auth")
async def get_auth(service: TheService, request: Request) -> Auth:
    return Auth(required=bool(service.settings.owners), authenticated=request.scope["owner"] is not None)


@router.post("/v1/auth", status_code=204)
async def set_cookie(service: TheService, request: Request, response: Response) -> None:
    """Trades the Bearer key for a cookie, which a browser also sends for pictures, downloads and sockets."""
    if service.settings.owners and (key := bearer(request)):
        secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
        response.set_cookie(COOKIE, cookie_for(key), secure=secure, httponly=True, samesite="strict")


@router.delete("/v1/auth", status_code=204)
async def clear_cookie(response: Response) -> None:
    response.delete_cookie(COOKIE, httponly=True, samesite="strict")
