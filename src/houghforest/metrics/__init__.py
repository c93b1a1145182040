"""How well results agree with labels."""
