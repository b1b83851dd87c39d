"""The only Numba in konomi: arrays in, arrays out."""
