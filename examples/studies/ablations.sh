#!/usr/bin/env bash
# Usage: ablations.sh DIR [SAMPLES [EPOCHS [FLIGHTS]]]. The paper's size is 1000000 samples, 180 epochs, 250 flights.
set -euo pipefail
out=$1 samples=${2:-40000} epochs=${3:-5} flights=${4:-60}

nprim collect --samples "$samples" --out "$out/dataset"
while read -r name state_noise point_noise probability min_share points; do
  cat >"$out/$name.toml" <<RECIPE
state_noise = $state_noise
point_noise = $point_noise
thinning_probability = $probability
thinning_min_share = $min_share
points = $points
anneal_share = 1.0
validation_share = 0.1
RECIPE
  nprim train "$out/dataset" --recipe npe2enet --config "$out/$name.toml" --epochs "$epochs" --out "$out/$name.pt"
done <<TABLE
A0          0.00  0.00  0.0  1.0   666
A1          0.03  0.03  0.0  1.0   666
A2          0.03  0.04  0.0  1.0   666
A3          0.04  0.04  0.0  1.0   666
A4          0.06  0.06  0.0  1.0   666
B1          0.03  0.04  0.3  0.7   666
B2          0.03  0.04  0.6  0.5   666
B3          0.03  0.04  0.6  0.3   666
B4          0.03  0.04  0.9  0.1   666
points333   0.03  0.04  0.6  0.5   333
points1024  0.03  0.04  0.6  0.5  1024
points2048  0.03  0.04  0.6  0.5  2048
TABLE
cp "$(dirname "$0")/ablations.toml" "$out/"
nprim bench "$out/ablations.toml" --episodes "$flights" --out "$out/bench"
