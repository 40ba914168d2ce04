"""How each op runs on a device, and how long it takes."""
