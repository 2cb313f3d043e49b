#!/bin/sh
# Stands in for a training run: it takes its parameters from the environment, and writes a result.
echo "training with rate $rate and $layers layers"
mkdir -p out
awk "BEGIN { print $rate * $layers }" >out/loss.txt
