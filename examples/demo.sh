#!/usr/bin/env bash
# The main job at a small size: collect, train, benchmark. Running it again resumes.
set -euo pipefail

if python -c 'import gz.math, gz.sim' 2>/dev/null; then
  sim=gazebo samples=800 episodes=3
else
  echo "Using the native simulator. For Gazebo, put micromamba on the PATH, delete .venv and run make demo again."
  sim=native samples=3000 episodes=10
fi
out=runs/demo-$sim

echo "1/3 Collecting the teacher's flights in the $sim simulator"
nprim collect --sim $sim --preset paper --scenarios dense --samples $samples --out $out/dataset

echo "2/3 Training a policy, briefly"
nprim train $out/dataset --epochs 1 --threads 2 --out $out/briefly-trained.pt

echo "3/3 Benchmarking"
(cd $out && nprim bench --sim $sim --episodes $episodes --guard check --out bench \
  --planners briefly-trained.pt,neural-primitive,expert,straight)

cat <<TEXT

briefly-trained.pt is the policy that was just trained, for one epoch on about $samples samples.
neural-primitive is the shipped policy, trained by the same commands at full size, on many worlds and aircraft.
Both fly with --guard check, so the guard puts no plans of its own in their place. straight ignores obstacles and should fail.
TEXT
