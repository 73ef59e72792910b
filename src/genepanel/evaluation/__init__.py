"""How good and how stable a panel is."""
