"""The Dash application, its routes, and the HTTP server.

serving.py starts waitress on the application of application.py. A tab's own routes live with its panel.
"""
