"""The options that say where many cases run."""

import argparse


def add_worker_arguments(parser: argparse._ActionsContainer) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--jobs", type=int, metavar="N", help="cases to run at once (default: one for each core)"
    )
    where.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="run the cases on this Dask cluster, whose workers see the same files and tools",
    )
