"""One module for each part of the page. `base` says how to write one, and `catalog` lists them."""
