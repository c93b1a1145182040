"""The image encoder and the mask decoder of SAM 2.1."""
