"""Find, name and repair byte-order damage. `endian.models` has the public names.

`check` gathers evidence on each array with the `from_*` modules, and `final_verdicts` weighs it
against the `writer_rules`. Evidence is measured as log odds in bits: 20 means that a damaged
reading is about a million times as likely as the stored one.
"""
