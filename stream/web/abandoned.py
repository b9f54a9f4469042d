"""Stops working on a request that only reads, once its client has gone."""

import asyncio

from starlette.types import ASGIApp, Receive, Scope, Send


def is_reading(scope: Scope) -> bool:
    return scope.get("method") in ("GET", "HEAD")


class DropAbandoned:
    """Middleware that cancels the endpoint. A change always runs to its end."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not is_reading(scope):
            await self._app(scope, receive, send)
            return
        answering = asyncio.ensure_future(self._app(scope, receive, send))
        leaving = asyncio.create_task(_wait_for_disconnect(receive))
        try:
            await asyncio.wait((answering, leaving), return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                answering.result()  # raises the endpoint's error, if there is one
        finally:
            answering.cancel()
            leaving.cancel()


async def _wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
