"""Doctor tells a known defect of the RTL from a broken bench."""

import pytest

from harness.bringup.doctor.opcodes import check_opcodes
from harness.errors import BenchError
from testkit.benches import session_on, virtual_target


@pytest.mark.parametrize(
    ("defects", "advice"),
    [
        (["macs-accumulate"], r"RTL \(macs-accumulate\): `known_defects: \[all-measured\]`"),
        (["macs-accumulate", "stuck-lane"], "Check the NPU's clock"),
    ],
)
def test_a_waiver_is_advised_only_if_it_explains_everything(tmp_path, defects, advice):
    with session_on(tmp_path, virtual_target(virtual={"defects": defects})) as session:
        session.board.connect()
        with pytest.raises(BenchError, match=advice):
            check_opcodes(session.board)
