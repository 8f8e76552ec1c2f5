"""bfloat16 models: lowering them to a type that runtimes have, and auditing their support.

`inference` gives every value a type, and both jobs work from its result.
"""
