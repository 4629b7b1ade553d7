"""Compiles a function's source to a Conductor definition.

`statements` and `expressions` walk the syntax tree, and add nodes to a `graph.Graph`. An expression
gives a `values.Value`, which is wiring wherever it can be and a script otherwise. A value never
changes: where paths meet, or a loop goes round, a name gets a workflow variable of its own.
`tidy` then drops what nothing reads.
"""
