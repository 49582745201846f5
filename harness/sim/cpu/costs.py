"""What an instruction costs. The figures are this project's own and say nothing about silicon."""

from typing import NamedTuple


class CycleCosts(NamedTuple):
    plain: int
    load: int
    store: int
    multiply: int
    divide: int
    atomic: int
    jump_extra: int  # a jump, a taken branch or a trap
    register_extra: int  # a load or store that goes to a peripheral


CPU_MODELS = {
    "lp-1": CycleCosts(
        plain=1, load=2, store=1, multiply=1, divide=18, atomic=4, jump_extra=1, register_extra=4
    ),
}
