"""What the server keeps for browser tabs, and how their requests change it.

state.py has the `Page` that panels are drawn from: a view (view.py) of a trace position (positions.py) in
one of the server's compilations (sessions.py). job_store.py keeps the long work that panels start.
"""
