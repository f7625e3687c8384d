"""Reading a request's body within a limit."""

from aiohttp import web

MAX_BODY_BYTES = 64 << 10


async def read_body(request: web.Request, limit: int = MAX_BODY_BYTES) -> bytes:
    """Refuse by the announced length, before any of it is read. Only with the usual limit can it be read twice."""
    if (request.content_length or 0) > limit:
        raise web.HTTPRequestEntityTooLarge(limit, request.content_length or 0)
    try:
        return await (request if limit == request.client_max_size else request.clone(client_max_size=limit)).read()
    except (ConnectionError, web.RequestPayloadError):  # A client leaves at its deadline.
        raise web.HTTPBadRequest(text="The body is cut short or badly encoded.\n") from None
