"""The random field over regions: leaf statistics, potentials, the sampler and its error bounds."""
