"""The process that runs a float model on LiteRT, which can crash on a damaged one.

Its first argument holds a pickled `FloatRequest` and then the inputs. It appends their results to its second.
"""

import pickle
import sys
from pathlib import Path

from harness.reference.messages import FloatRequest, unpickled


def main(request_path: Path, answer_path: Path) -> None:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    records = unpickled(request_path)
    request: FloatRequest = next(records)
    model = Interpreter(
        model_content=request.model,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=True,
    )
    model.allocate_tensors()
    with answer_path.open("ab") as answers:
        for number, inputs in enumerate(records):
            for tensor, values in zip(request.inputs, inputs, strict=True):
                model.set_tensor(tensor, values)
            model.invoke()
            tensors = request.outputs + request.layers * (number < request.layer_steps)
            pickle.dump({tensor: model.get_tensor(tensor).ravel() for tensor in tensors}, answers)


if __name__ == "__main__":
    try:
        main(*map(Path, sys.argv[1:]))
    except (ImportError, RuntimeError, ValueError) as error:
        sys.exit(str(error))
