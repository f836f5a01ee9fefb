#!/bin/sh
exec "${CLK:-clk}" loop --mode autoresearch --validate 'python3 train.py' \
  --metric 'python3 train.py' --metric-regex 'held_out_loss=(\S+)' --minimize "$@" \
  'Lower the held-out loss by changing the numbers in settings.py.'
