"""An outline for each detection, from a small field over the regions around its box."""
