#!/usr/bin/env bash
# Usage: results.sh DIR [--data FOLDER] [--only A,B]. Flies the published campaigns, and writes their tables. It resumes.
exec python "$(dirname "$0")/results/publish.py" "$@"
