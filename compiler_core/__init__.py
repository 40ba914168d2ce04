"""The compiler. It knows no device and no browser."""
