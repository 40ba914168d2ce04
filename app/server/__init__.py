"""The HTTP server, the Dash application and its routes.

serving.py starts waitress on site.py, which passes each request on. A tab's own routes live with its panel.
"""
