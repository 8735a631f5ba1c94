"""The rules, one a file. Where several fit a node, the earlier is the better guess."""

from poolsmith.rewrite.rules import plain

RULES = (plain.RULE,)

RESPELLINGS = ()
"""Rules in stock operators whose gain only a measurement can show. `convert` skips them."""
