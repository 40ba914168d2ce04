"""The Dash page and its server."""
