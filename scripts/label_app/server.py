"""Serving the app to this computer alone. MONAI Label has no password, and by default answers any web page."""

import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from ..config.values import checked, number
from ..errors import InputError
from ..files import locked
from . import rounds
from .host import import_host
from .project import Project

LOOPBACK = "127.0.0.1"
HIGHEST_PORT = 65535


def serve(project: Project, port: int) -> None:
    """Runs until Ctrl-C. Port 0 takes any that is free."""
    port = checked("port", port, number(0, HIGHEST_PORT, whole=True))
    project.check_folder()
    os.environ.update(_environment(project))
    with redirect_stdout(None):  # it announces that it answers every web page, which `_guard` prevents
        application = import_host("app").app
    import uvicorn

    with _listen(port) as listener, locked(project.path, "serving"):
        project.start()
        if not rounds.is_ranked(project):
            rounds.rank(project)
        port = listener.getsockname()[1]
        _guard(application, port)
        print(f"In 3D Slicer's MONAI Label module, connect to http://{LOOPBACK}:{port}", flush=True)
        uvicorn.Server(uvicorn.Config(application, log_level="warning")).run([listener])


def _environment(project: Project) -> dict[str, str]:
    """MONAI Label reads its settings from there, and hands them on to the process that trains."""
    return {
        "MONAI_LABEL_APP_DIR": str(Path(__file__).parent),
        "MONAI_LABEL_STUDIES": str(project.path),
        "MONAI_LABEL_SESSIONS": "false",
        "PYTHONPATH": os.environ.get("PYTHONPATH", ""),  # it fails to train if this is not set
    }


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise InputError(f"port {port} cannot be used ({os.strerror(error.errno or 0)}). Give --port.") from error


def _guard(application: Any, port: int) -> None:
    """Refuse what a browser sends for another site's page, and answer bad input with its message."""
    from fastapi.responses import JSONResponse

    names = LOOPBACK, "localhost"

    async def only_local(request: Any, answer: Callable[[Any], Awaitable[Any]]) -> Any:
        is_own_page = request.headers.get("origin") in (None, *(f"http://{name}:{port}" for name in names))
        if request.url.hostname not in names or not is_own_page:
            return JSONResponse({"detail": "the app answers only programs on this computer."}, 403)
        return await answer(request)

    application.middleware("http")(only_local)
    application.add_exception_handler(InputError, lambda request, error: JSONResponse({"detail": str(error)}, 400))
