"""Searches that replace a pass's own decision. Each subclasses its pass, and no pass imports them."""
