"""Lower bfloat16 models to a type that runtimes have kernels for, and audit their support.

`type_inference` gives every value a type, and both jobs work from its result.
"""
