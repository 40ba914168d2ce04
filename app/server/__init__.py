"""The Dash application, its routes, and the HTTP server."""
