import unittest

from pairs import count_equal_pairs


class PairsTest(unittest.TestCase):
    def test_counts(self) -> None:
        for values, pairs in [([], 0), ([1, 2, 3], 0), ([1, 2, 1], 1), ([5, 5, 5, 5, 7, 7], 7)]:
            self.assertEqual(count_equal_pairs(values), pairs)
