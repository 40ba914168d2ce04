"""The page's frame: the server, each tab's compilation and view, and the shell that holds the panels."""
