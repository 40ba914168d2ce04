"""Tasks, streams and events, and the list scheduler."""
