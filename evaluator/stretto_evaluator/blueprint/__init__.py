"""A definition compiled for running, and how to read a run's rows by it. Pure."""

from stretto_evaluator.blueprint.calls import Call
from stretto_evaluator.blueprint.compiler import Blueprint, Node, compile_blueprint
from stretto_evaluator.blueprint.view import RunView

__all__ = ["Blueprint", "Call", "Node", "RunView", "compile_blueprint"]
