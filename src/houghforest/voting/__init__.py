"""From feature grids to boxes: samples, votes, maxima, refinement and rescoring.

`finder` joins a voter (`voter`, or `published`) to `polish`, which holds the `refiner`s and the
`rescorer`. Everything here measures in cells of a grid. Classes are counted from 0; where the
background is among them it comes first and shifts the others up by one.
"""
