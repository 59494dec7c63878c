"""Flies the published campaigns into a folder, and writes docs/results.csv and the tables that are made from it."""

import argparse
from pathlib import Path

import figures
from campaigns import PAIRED_WITH, campaigns
from tables import written_pages

import nprim


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="Running the command again resumes here.")
    parser.add_argument("--data", type=Path, default=Path("data"), help="The folder of other groups' files.")
    parser.add_argument("--only", help="Fly only these campaigns, separated by commas. The others keep their figures.")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--address", help="A Ray cluster.")
    options = parser.parse_args()
    every = campaigns(options.data.resolve())
    names = list(every) if options.only is None else list(filter(None, options.only.split(",")))
    if unknown := set(names) - set(every):
        parser.error(f"{unknown.pop()} is none of {', '.join(every)}")
    for name in dict.fromkeys(one for asked in names for one in (*PAIRED_WITH.get(asked, ()), asked)):
        print(f"\n{name}", flush=True)
        folder = nprim.bench(out=options.out / name, workers=options.workers, address=options.address, **every[name])
        references = [options.out / other for other in PAIRED_WITH.get(name, ())]
        figures.save(name, list(figures.lines_of(name, folder, references)), list(every))
    for page, text in written_pages().items():
        page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
