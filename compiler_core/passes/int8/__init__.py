"""What the `quantize` pass measures and decides: ranges, sensitivities, and which layers stay int8."""
