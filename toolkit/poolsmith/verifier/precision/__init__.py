"""Is each layer of a float16, bfloat16 or int8 copy as good as its precision allows?"""

from poolsmith.verifier.precision.casts import runnable_copy
from poolsmith.verifier.precision.detection import lower_precision
from poolsmith.verifier.precision.judge import LayerJudge

__all__ = ["LayerJudge", "lower_precision", "runnable_copy"]
