"""Fits a polynomial to noisy points by gradient descent, and prints its loss on points that it has not seen."""

import math
import random

from settings import DEGREE, LEARNING_RATE, STEPS

Points = list[tuple[float, float]]
dice = random.Random(7)
POINTS = [(x, math.sin(3 * x) + dice.gauss(0, 0.1)) for x in [dice.uniform(-1, 1) for _ in range(80)]]
TRAINING, HELD_OUT = POINTS[:40], POINTS[40:]


def errors(weights: list[float], points: Points) -> list[float]:
    return [sum(weight * x**power for power, weight in enumerate(weights)) - y for x, y in points]


def loss(weights: list[float], points: Points) -> float:
    return sum(error * error for error in errors(weights, points)) / len(points)


weights = [0.0] * (DEGREE + 1)
for _ in range(STEPS):
    wrong = list(zip(errors(weights, TRAINING), TRAINING))
    slopes = [2 * sum(error * x**power for error, (x, _) in wrong) / len(wrong) for power in range(len(weights))]
    weights = [weight - LEARNING_RATE * slope for weight, slope in zip(weights, slopes)]
print(f"held_out_loss={loss(weights, HELD_OUT):.5f} training_loss={loss(weights, TRAINING):.5f} steps={STEPS}")
