"""The Changes, Rule, Problems, Layout and Source tabs, and the inspector's history of a node."""
