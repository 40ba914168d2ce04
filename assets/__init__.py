"""The page's styles and scripts."""
