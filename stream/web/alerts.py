"""The list of alerts, and a test of the outputs that send them."""

import asyncio
from datetime import UTC, datetime

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..common.calendars import Calendar
from ..common.timing import new_id
from ..common.urls import without_secrets
from ..errors import GenrestreamError
from ..events import Alert, Status, fields_of
from ..outputs import Output
from ..outputs.notices import notice
from ..store.records import QueuedMessage
from ..store.rows import newest_alerts
from .endpoints import history_reader_of, json, known_sources, live_state_of, supervisor_of

PAGE = 100
TEST_S = 30


async def listed(request: Request) -> Response:
    """Newest first, from `before` an id. The first page has all that stand."""
    source, before = request.query_params.get("source"), request.query_params.get("before", "g")
    archive, calendars = history_reader_of(request), await known_sources(request)
    found = []
    if archive.exists:
        found = await archive.read(lambda history: newest_alerts(history, source, before, PAGE + 1))
    own = {id: a for id, a in live_state_of(request).alerts.items() if source in (None, a.source)}
    merged = {alert.id: alert for alert in found} | own
    older = sorted((id for id in merged if id < before), reverse=True)
    standing = [id for id in own if not own[id].ended and "before" not in request.query_params]

    def shown(alert: Alert) -> dict[str, object]:
        local = calendars.get(alert.source, Calendar()).local(alert.started.timestamp())
        return fields_of(alert) | {
            "local": local.isoformat(),
            "zone": local.tzname(),
            "watched": alert.id in own,
        }

    return json(
        {
            "alerts": [
                shown(merged[id]) for id in sorted({*standing, *older[:PAGE]}, reverse=True)
            ],
            "before": older[PAGE - 1] if len(older) > PAGE else None,
            "outputs": len(_senders(request)),
        }
    )


async def test(request: Request) -> Response:
    now = datetime.now(UTC)
    reason = "This is a test: genrestream's alerts reach you."
    alert = Alert(new_id(now.timestamp()), "test", "test", now, now, reason, recovered=True)
    message = notice(alert, Status("test", now, "live"))
    results = await asyncio.gather(*(_try(output, message) for output in _senders(request)))
    return json({"outputs": results})


def _senders(request: Request) -> list[Output]:
    return [output for output in supervisor_of(request).outputs if output.name]


async def _try(output: Output, message: QueuedMessage) -> dict[str, object]:
    problem = None
    try:
        await asyncio.wait_for(output.test(message), TEST_S)
    except (GenrestreamError, TimeoutError) as error:
        problem = without_secrets(str(error)) or f"no answer in {TEST_S} s"
    return {"name": output.name, "problem": problem}


ROUTES = [Route("/api/alerts", listed), Route("/api/alerts/test", test, methods=["POST"])]
