"""The dashboard's socket, its token and its HTTP server."""

import os
import re
import secrets
import socket
from contextlib import suppress

import uvicorn

from jobyard.client import Client, Refused
from jobyard.web.app import application


def new_token() -> str:
    return secrets.token_urlsafe(24)


def kept_token(path: str) -> str:
    """The one in this file, which is made if it is missing."""
    try:
        with suppress(FileExistsError), open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(f"{new_token()}\n")
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            token, mode = file.read(1000).strip(), os.fstat(file.fileno()).st_mode
    except OSError as error:
        raise Refused(f"{path} cannot hold the token: {error.strerror}.", "Give --token-file another file.") from None
    if not re.fullmatch(r"[A-Za-z0-9_-]{16,256}", token):
        cause = f"{path} holds no token: that is one word of 16 to 256 letters, digits, - and _."
        raise Refused(cause, "Name a file that does not exist, and it is made.")
    if mode & 0o007:
        raise Refused(f"{path} is open to everyone, and the token gives control of your jobs.", f"chmod o= {path}")
    return token


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = f"The dashboard cannot listen on port {port}: {os.strerror(error.errno or 0)}."
        raise Refused(cause, "Give another --port, or none for a free one.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # inherited; or a page's end awaits an ACK
    return listener


def serve(client: Client, listener: socket.socket, token: str) -> None:
    """Until SIGINT or SIGTERM. No request is logged, since each holds the token."""
    config = uvicorn.Config(
        application(client, token),
        access_log=False,
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    uvicorn.Server(config).run([listener])
