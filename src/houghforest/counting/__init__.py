"""The total of each class over many images, corrected by a sample that a person has checked."""
