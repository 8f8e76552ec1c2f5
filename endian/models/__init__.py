"""Whole-model work: verify, check, repair, diff, bfloat16 and a safe Session."""
