#!/bin/sh
exec "${CLK:-clk}" loop --mode ralph --metric 'python3 bench.py' --minimize --protect bench.py "$@" \
  'Make count_equal_pairs in pairs.py faster.'
