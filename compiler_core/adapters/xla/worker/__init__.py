"""Runs where JAX is installed, and imports nothing of ours from outside the workers.

hlo_text.py needs only NumPy, and so serves the reader of dumps too.
"""
