"""The names of the degradations. Planning reads them, so this imports no NumPy."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from fundusbench.settings import Strict

CODES = ("001", "010", "011", "100", "101", "110", "111")  # cofe-Net's: blur, spots, illumination
FAULTS = ("haze", "defocus", "noise", "jpeg")  # which no run trains on
SEVERITIES = (1, 2, 3)
KINDS = (*CODES, *(f"{fault}{severity}" for fault in FAULTS for severity in SEVERITIES))


def digits(value: object) -> str:
    """Without quotes, Snakemake's YAML reads 011 as the octal number 9."""
    return f"{value:03o}" if value in (1, 8, 9) else str(value)


def one_of(*choices: str) -> AfterValidator:
    def check(code: str) -> str:
        if code not in choices:
            raise ValueError(f"choose from {', '.join(choices)}")
        return code

    return AfterValidator(check)


class Degradation(Strict):
    code: Annotated[str, BeforeValidator(digits), one_of(*KINDS)] = "111"
    seed: int = 0


class TrainingDegradation(Degradation):
    code: Annotated[str, BeforeValidator(digits), one_of(*CODES)] = "111"
