"""Prints the milliseconds that count_equal_pairs takes, at best of five."""

import timeit

from pairs import count_equal_pairs

VALUES = [index * 7919 % 101 for index in range(1200)]
print(f"{min(timeit.repeat(lambda: count_equal_pairs(VALUES), number=1, repeat=5)) * 1000:.3f}")
