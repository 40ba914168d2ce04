"""Keeps other web sites away from the server, and the page away from other hosts."""

import ipaddress
from urllib.parse import urlsplit

from flask import Flask, Response, request

# Dash and Plotly need inline scripts and styles. What matters here is that no other host is named.
POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; base-uri 'none'; form-action 'self'"
LARGEST_JSON = 32 << 20  # it is read whole, unlike a file


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def guard(server: Flask, loopback_only: bool) -> None:
    """A site can make its own name point at 127.0.0.1, so on loopback the Host header must be ours too."""

    @server.before_request
    def refuse_other_sites() -> Response | None:
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        if loopback_only and not is_loopback(_host_name(host)):
            return Response("This server answers only to localhost.", 403, mimetype="text/plain")
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            return Response("This server answers only to its own page.", 403, mimetype="text/plain")
        if request.is_json and (request.content_length or 0) > LARGEST_JSON:
            return Response("This request is too large.", 413, mimetype="text/plain")
        return None

    @server.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = POLICY
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Referrer-Policy"] = "same-origin"
        return response


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""
