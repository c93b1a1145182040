"""Regions that SAM 2.1 draws where the votes point, and the boxes and masks made of them."""
