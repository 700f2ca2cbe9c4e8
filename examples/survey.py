"""Generates survey.csv: a synthetic health survey with the damage that real ones have.

python3 examples/survey.py > examples/survey.csv
"""

import math
import random
from typing import Any

ROW_COUNT = 3000


def generate_true_answers(rng: random.Random) -> dict[str, object]:
    """Returns one respondent's true values, which are correlated."""
    region = rng.choices(["north", "south"], [3, 2])[0]
    sex = rng.choice(["female", "male"])
    age = 18 + int(rng.gammavariate(3.5, 8))
    height = rng.gauss(176 if sex == "male" else 165, 7)
    weight = rng.lognormvariate(math.log(23 + age / 20), 0.11) * (height / 100) ** 2
    is_employed = rng.random() < (0.8 if age < 65 else 0.15)
    return {
        "region": region,
        "sex": sex,
        "age": age,
        "height": round(height),
        "weight": round(weight, 1),
        "pulse": round(rng.gauss(58 + weight / 6, 9)),
        "health": min(max(round(rng.gauss(4.6 - age / 35, 0.9)), 1), 5),  # 1 is poor, 5 excellent
        "smoker": 1 if rng.random() < 0.2 else 2,  # 1 is yes, 2 no
        "visits": int(rng.expovariate(16 / age)),
        "hours": max(round(rng.gauss(37, 8)), 1) if is_employed else 0,  # the zeros are true
        "sampling_weight": round(rng.lognormvariate(6.5 if region == "north" else 7, 0.3), 2),
    }


def damage_answers(answers: dict[str, Any], rng: random.Random) -> None:
    """Applies top-coding, rounding and nonresponse codes to `answers`."""
    answers["age"] = min(answers["age"], 75)
    if rng.random() < 0.35:
        answers["height"] = 5 * round(answers["height"] / 5)
    # Men leave their height out more often, so dropping the coded rows would bias the mean.
    height_rate = 0.1 if answers["sex"] == "male" else 0.02
    for column, code, rate in [
        ("height", 999, height_rate),
        ("visits", 99, 0.02),
        ("health", 9, 0.01),
        ("smoker", 7, 0.002),  # refused
        ("smoker", 9, 0.004),  # does not know
    ]:
        if rng.random() < rate:
            answers[column] = code


def main() -> None:
    rng = random.Random(1)
    for row_id in range(1, ROW_COUNT + 1):
        answers = generate_true_answers(rng)
        damage_answers(answers, rng)
        if row_id == 1:
            print("id", *answers, sep=",")
        print(row_id, *answers.values(), sep=",")


if __name__ == "__main__":
    main()
