"""Prints the accuracy of conditional imputation beside that of R's mice and of miceforest.

`Rscript` must be on PATH, with the packages mice, ranger and rpart. The peers' imputations are
cached in target/bench-data.
"""

import argparse

import pandas as pd

from imputation.coverage import simulate_coverage
from imputation.methods import PEERS
from imputation.pooling import compare_pooling
from imputation.tables import DEVELOPMENT_SOURCES, HELD_OUT_SOURCES, load_table, score_table

METHODS = ("sampcorr", "marginal", *PEERS)
SOURCES_BY_PART = {"tables": DEVELOPMENT_SOURCES, "held-out": HELD_OUT_SOURCES}


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=[*SOURCES_BY_PART, "coverage", "pooling"])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--imputations", type=int, default=5, help="imputations of each cell")
    parser.add_argument("--rows", type=int, default=3000, help="maximum rows of a real table")
    parser.add_argument("--repetitions", type=int, default=1, help="masks for each mechanism")
    parser.add_argument("--trials", type=int, default=200, help="simulated tables of each model")
    return parser.parse_args()


def main() -> None:
    args = parse_args()
    if args.part == "coverage":
        print(simulate_coverage(args.methods, args.trials, args.imputations).to_string())
        return
    if args.part == "pooling":
        print(compare_pooling(args.imputations).to_string(float_format="{:.8g}".format))
        return
    scores = pd.concat(
        {
            source.name: score_table(
                load_table(source, args.rows), args.methods, args.repetitions, args.imputations
            )
            for source in SOURCES_BY_PART[args.part]
        }
    )
    for metric in scores:
        table = scores[metric].unstack(sort=False)
        table.loc["mean"] = table.mean()
        print(f"\n{metric}\n{table.to_string(float_format='{:.4f}'.format)}")


if __name__ == "__main__":
    main()
