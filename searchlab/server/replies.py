"""JSON as the commands print it, and one shape for every refusal."""

import json
from collections.abc import Mapping
from typing import Any

from starlette.responses import JSONResponse


class Reply(JSONResponse):
    def render(self, content: Any) -> bytes:
        """In ASCII, since a file's name or a quoted request need not be valid Unicode."""
        return json.dumps(content, separators=(",", ":")).encode()


def refusal(status: int, cause: str, headers: Mapping[str, str] | None = None) -> Reply:
    return Reply({"error": cause}, status, headers)


def takes_file(media_type: str) -> dict[str, Any]:
    """Tells OpenAPI of a body that is a file's bytes."""
    content = {media_type: {"schema": {"type": "string", "format": "binary"}}}
    return {"requestBody": {"required": True, "content": content}}
