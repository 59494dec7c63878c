#!/usr/bin/env bash
# Usage: sitl-results.sh DIR PX4. Flies the tables of docs/sitl.md, for one PX4, in about 70 minutes. It resumes.
set -euo pipefail
out=$1 px4=(--px4 "$2")

nprim sitl "${px4[@]}" --episodes 20 --out "$out/flights"
nprim sitl "${px4[@]}" --episodes 10 --pose outside --out "$out/flights"
nprim sitl "${px4[@]}" --episodes 20 --control px4-setpoints --out "$out/flights"
nprim sitl --episodes 5 --out "$out/flights"
nprim sitl "${px4[@]}" --fault all --out "$out/faults"
for control in px4-attitude px4-setpoints; do
  nprim bench --planners neural-primitive --sensor mid360 --control $control --episodes 100 --out "$out/model"
done
