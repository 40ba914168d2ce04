"""What the server keeps for browser tabs: their compilations, views, uploads and jobs."""
