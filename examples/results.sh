#!/usr/bin/env bash
# Usage: results.sh DIR. Flies the tables of docs/results.md, apart from the studies. Running it again resumes.
set -euo pipefail
out=$1 here=$(dirname "$0")
ours=(--planners neural-primitive)

nprim bench "${ours[@]}" --episodes 2000 --out "$out/dense"
nprim bench "$here/noisy.toml" "${ours[@]}" --episodes 500 --out "$out/dense"
nprim bench "${ours[@]}" --guard off --episodes 300 --out "$out/dense"
nprim bench --planners expert,straight --episodes 200 --out "$out/dense"
nprim bench "${ours[@]}" --scenarios sparse --episodes 200 --out "$out/sparse"
nprim bench "${ours[@]}" --speed 7 --episodes 200 --out "$out/fast"
nprim bench "${ours[@]}" --sensor mid360 --episodes 100 --out "$out/mid360"
nprim bench --planners npe2enet --guard check --episodes 300 --out "$out/dense"
nprim bench "$here/noisy.toml" --planners npe2enet --episodes 100 --out "$out/dense"
nprim bench --planners npe2enet --guard off --episodes 100 --out "$out/dense"
nprim bench --planners npe2enet --guard full --episodes 100 --out "$out/dense"
nprim bench --planners expert --sim gazebo --episodes 40 --out "$out/gazebo"
nprim bench "${ours[@]}" --sim gazebo --episodes 100 --out "$out/gazebo"
nprim bench "${ours[@]}" --sim isaac --episodes 40 --out "$out/isaac"
