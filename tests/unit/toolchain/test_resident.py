"""Which runner in a board's flash is accepted."""

import pytest

from harness.boards.ports import load_spec
from harness.errors import InputError
from harness.toolchain.firmware import runner_recipe
from harness.toolchain.resident import fits_board

FAST = {"baud": 460_800, "cache": "zicbom", "defines": {"CLOCK_SELECT": 1}, "core_hz": 72_000_000}
# As the first release computed them.
RELEASED = {"81fce9642febbf53": {}, "fe4548b1b3555e9e": {"port": "qemu-virt"}, "6e13e9faae07c8d8": FAST}


@pytest.mark.parametrize("settings", RELEASED.values())
def test_a_released_runner_fits_only_the_settings_it_was_built_for(settings):
    spec = load_spec(settings)
    assert [RELEASED[known] for known in RELEASED if fits_board(known, spec)] == [settings]


def test_a_current_runner_fits_with_either_number_of_stop_bits():
    built = runner_recipe(load_spec({})).source_id
    assert fits_board(built, load_spec({"stop_bits": 1}))
    assert not fits_board(built, load_spec(FAST))


def test_the_released_names_of_the_timeouts_still_set_them():
    spec = load_spec({"port": "qemu-virt", "patience": 7, "npu_patience": 8})
    assert (spec.reply_timeout, spec.npu_timeout) == (7, 8)
    with pytest.raises(InputError, match="former name"):
        load_spec({"patience": 7, "reply_timeout": 8})
