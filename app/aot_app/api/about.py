"""The server itself: health, metrics, models, and what it offers."""

from importlib.metadata import version

import prometheus_client
from fastapi import APIRouter, Response

from aot.errors import CapacityError
from aot.media.results.exports import FORMATS
from aot.models.catalog import CATALOG
from aot_app.api import auth
from aot_app.api.common import TheService, gives
from aot_app.protocol.server import ClickStatus, Export, Health, Info, Limits, Model, ModelList
from aot_app.service import lanes

router = APIRouter(tags=["server"])
router.include_router(auth.router)

VERSION = version("aot-runtime")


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
