"""The selected node, section by section."""
