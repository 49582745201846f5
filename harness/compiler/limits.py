"""How large a model may be. What the finished plan may hold is in `harness.package.limits`."""

from harness.package.limits import MIB

MAX_MODEL_BYTES = 64 * MIB
MAX_OPERATORS = 2048
MAX_OPERANDS = 256  # of one operator, and the inputs or outputs of a model
MAX_TENSOR_ELEMENTS = 24 * MIB
MAX_ACTIVATION_ELEMENTS = 8 * MIB
MAX_TOTAL_ELEMENTS = 96 * MIB  # over the operands and results of all operators
