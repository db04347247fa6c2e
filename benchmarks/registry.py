"""Racing promoters, and a kill after each registry write, on a SQLite registry.

usage: python -m benchmarks.registry [ROUNDS]
"""

import os
import sys
import tempfile

import mlflow

from tests.promotion.contests import is_sound, kills, race, weak_and_strong

if __name__ == "__main__":
    sys.path.insert(0, os.getcwd())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        weak_and_strong("race", strong=2)
        rounds = [
            winners == [champion] for winners, champion in race("race", int(sys.argv[1]) if sys.argv[1:] else 100)
        ]
        print(f"Races with exactly one winner, who holds the alias: {sum(rounds)} of {len(rounds)}")
        for action in ("promote", "rollback"):
            weak_and_strong(action, strong=1)
            sound = [is_sound(action, left) for left in kills(action, action)]
            print(f"Kills of {action} that left a loadable champion and a true history: {sum(sound)} of {len(sound)}")
