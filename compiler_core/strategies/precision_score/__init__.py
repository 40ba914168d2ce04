"""`--precision score`: each node takes the dtype with the best weighted score. Start with assign.py."""
