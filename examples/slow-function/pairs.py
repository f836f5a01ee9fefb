def count_equal_pairs(values: list[int]) -> int:
    """How many pairs of positions hold the same value."""
    pairs = 0
    for first in range(len(values)):
        for second in range(first + 1, len(values)):
            if values[first] == values[second]:
                pairs += 1
    return pairs
