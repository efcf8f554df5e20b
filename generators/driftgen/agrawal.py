"""Loan applicants, and the ten functions of Agrawal, Imielinski and Swami (1993)."""

from collections.abc import Callable
from types import SimpleNamespace as Applicants
from typing import Any

import numpy as np

from driftgen.streams import Columns, Draws, Indices, Scenario, Truth

CARS = np.array([f"make-{number}" for number in range(1, 21)], object)
ZIPCODES = np.array([f"zone-{number}" for number in range(9)], object)


def _within(values: Any, low: float, high: float) -> Any:
    return (low <= values) & (values <= high)


def _by_age(a: Applicants, young: Any, middle: Any, old: Any) -> Any:
    return np.where(a.age < 40, young, np.where(a.age < 60, middle, old))


def _earns(a: Applicants, thousands: int) -> Any:
    """Whether the salary is in the band of 50,000 that starts there."""
    return _within(a.salary, 1000 * thousands, 1000 * (thousands + 50))


def _income(a: Applicants) -> Any:
    return 2 * (a.salary + a.commission) / 3


def _age_and_education(a: Applicants) -> Any:
    return _by_age(a, a.elevel <= 1, _within(a.elevel, 1, 3), a.elevel >= 2)


def _age_education_and_salary(a: Applicants) -> Any:
    typical = _by_age(a, _earns(a, 25), _earns(a, 50), _earns(a, 50))
    otherwise = _by_age(a, _earns(a, 50), _earns(a, 75), _earns(a, 25))
    return np.where(_age_and_education(a), typical, otherwise)


def _age_and_salary(a: Applicants) -> Any:
    return _by_age(a, _earns(a, 50), _earns(a, 75), _earns(a, 25))


def _age_salary_and_loan(a: Applicants) -> Any:
    typical = _age_and_salary(a)
    least = 100_000 * np.where(typical, _by_age(a, 1, 2, 3), _by_age(a, 2, 3, 1))
    return _within(a.loan - least, 0, 200_000)


def _age_and_total_pay(a: Applicants) -> Any:
    return _age_and_salary(Applicants(age=a.age, salary=a.salary + a.commission))


def _income_and_equity(a: Applicants) -> Any:
    equity = a.hvalue * np.maximum(a.hyears - 20, 0) / 10
    return _income(a) - 5000 * a.elevel + equity / 5 > 10_000


FUNCTIONS: dict[str, Callable[[Applicants], Any]] = {
    "age": lambda a: (a.age < 40) | (a.age >= 60),
    "age and salary": _age_and_salary,
    "age and education": _age_and_education,
    "age, education and salary": _age_education_and_salary,
    "age, salary and loan": _age_salary_and_loan,
    "age and total pay": _age_and_total_pay,
    "income less loan": lambda a: _income(a) - a.loan / 5 > 20_000,
    "income less education": lambda a: _income(a) - 5000 * a.elevel > 20_000,
    "income less education and loan": lambda a: _income(a) - 5000 * a.elevel - a.loan / 5 > 10_000,
    "income and home equity": _income_and_equity,
}


def _whole(draws: Draws, low: int, high: int) -> Indices:
    return (low + draws * (high - low + 1)).astype(np.int64)


class Agrawal(Scenario):
    """The label is true for the paper's group A."""

    concepts = tuple(f"function {number}: {name}" for number, name in enumerate(FUNCTIONS, 1))
    draws = 9

    def fields(self, draws: Draws, rows: Indices) -> Columns:
        salary, zone = _whole(draws[0], 20_000, 150_000), _whole(draws[5], 0, 8)
        return {
            "salary": salary,
            "commission": np.where(salary < 75_000, _whole(draws[1], 10_000, 75_000), 0),
            "age": _whole(draws[2], 20, 80),
            "elevel": _whole(draws[3], 0, 4),
            "car": CARS[_whole(draws[4], 0, 19)],
            "zipcode": ZIPCODES[zone],
            "hvalue": (9 - zone) * _whole(draws[6], 50_000, 150_000),
            "hyears": _whole(draws[7], 1, 30),
            "loan": _whole(draws[8], 0, 500_000),
        }

    def truth(self, concept: int, columns: Columns, rows: Indices) -> Truth:
        return np.asarray(list(FUNCTIONS.values())[concept](Applicants(**columns)))
