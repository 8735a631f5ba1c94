"""Makes an int8 copy of a model by a recipe, with onnxruntime's quantiser."""
